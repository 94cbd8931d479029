import { existsSync, readdirSync } from "node:fs";
import { afterAll, expect, test, vi } from "vitest";
import { isShortage } from "../../src/errors.js";
import { copyPathOf } from "../../src/lease/tickets/copy-path.js";
import { box, take } from "./support.js";

const keeper = vi.hoisted(() => ({ ticket: "" }));

// A real limit stops mkfifo first, unless another process takes the last place between the two.
vi.mock("../../src/system/spawn.js", async (original) => {
  const real = await original<typeof import("../../src/system/spawn.js")>();
  const startProcess = (words, options) => {
    if (words[3] !== "allot-keeper") return real.startProcess(words, options);
    keeper.ticket = words[4];
    const error = Object.assign(new Error("spawn /bin/sh EAGAIN"), { code: "EAGAIN" });
    return { pid: undefined, ended: Promise.resolve({ status: 126, error }), unref() {} };
  };
  return { ...real, startProcess };
});
afterAll(() => vi.doUnmock("../../src/system/spawn.js"));

test("a keeper that cannot start is a shortage, and leaves no ticket", async () => {
  const env = box(1);
  const error = await take(env).catch((thrown) => thrown);
  expect([isShortage(error), error.hint]).toEqual([true, expect.stringContaining("ulimit -u")]);
  expect([readdirSync(env.ALLOT_LEASE_DIR), existsSync(copyPathOf(keeper.ticket))]).toEqual([[], false]);
});
