// Lines in and lines out. All waits in this process share their calls to the scheduler.

import { AllotError, badInput, errno, messageOf, usageError } from "../../errors.js";
import { readTable, shown } from "../../request/values.js";
import type { Env } from "../../units/env.js";
import { refuseUnknownOptions } from "../../units/options.js";
import { printIfRead } from "../output.js";
import { keepHeapSmall } from "../submission-follow.js";
import { API_CALLS, type Caller, JsonText } from "./calls.js";
import { Leftovers } from "./leftovers.js";

/** Resolves when the input has ended and every call has its answer, whether or not anyone still reads that. */
export async function serve(env: Env): Promise<void> {
  const { createInterface } = require("node:readline") as typeof import("node:readline");
  const { setMaxListeners } = require("node:events") as typeof import("node:events");
  keepHeapSmall();
  const hangUp = new AbortController();
  setMaxListeners(0, hangUp.signal);
  const caller = { env, hangUp: hangUp.signal, leftovers: new Leftovers() };
  const open = new Set<Promise<unknown>>();
  try {
    for await (const line of createInterface({ input: process.stdin })) {
      if (line.trim() === "") continue;
      const answered: Promise<unknown> = answer(line, caller).then(() => open.delete(answered));
      open.add(answered);
    }
  } catch (error) {
    // A socket's other end was closed with answers unread.
    if (errno(error) !== "ECONNRESET") throw error;
  } finally {
    hangUp.abort(
      new AllotError("failed", "the input ended first", { hint: "keep it open while a call waits" }),
    );
  }
  await Promise.all(open);
  await caller.leftovers.remove();
}

async function answer(line: string, caller: Omit<Caller, "tell">): Promise<void> {
  let tag: unknown;
  const reply = (kind: "event" | "result" | "error", value: unknown): void => {
    const text = value instanceof JsonText ? value.text : JSON.stringify(value ?? null);
    printIfRead(`{"tag":${JSON.stringify(tag ?? null)},"${kind}":${text}}\n`);
  };
  try {
    const { tag: given, call: name, ...input } = readTable(parsed(line), "a call");
    tag = given;
    const call = API_CALLS.get(name);
    if (!call)
      throw usageError(`there is no call ${shown(name)}`, `choose from ${[...API_CALLS.keys()].join(", ")}`);
    refuseUnknownOptions(input, Object.fromEntries(call.takes.map((key) => [key, true])));
    const result = await call.run(input, { ...caller, tell: (event) => reply("event", event) });
    reply("result", result);
  } catch (error) {
    const known = error instanceof AllotError ? error : undefined;
    reply("error", { code: known?.code ?? "failed", message: messageOf(error), hint: known?.hint ?? null });
  }
}

function parsed(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch (error) {
    throw badInput(`a call is not JSON: ${messageOf(error)}`, "write one whole object on each line");
  }
}
