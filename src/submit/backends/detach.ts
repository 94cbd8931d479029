// Starts the part of allot that outlives `allot submit`, and is that part's way in.

import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { AllotError } from "../../errors.js";
import type { Env } from "../../host/host.js";
import { readOrEmpty, tolerate } from "../../system/process-id.js";
import { self } from "../../system/self.js";
import { SubmissionState } from "../record/submission.js";
import { ROLE } from "../record/variables.js";

/** In a session of its own, so that neither Ctrl-C nor a logout reaches it. Resolves when it says that it is at work. */
export async function detach(
  role: "dispatch" | "release",
  { directory }: SubmissionState,
  env: Env,
): Promise<void> {
  const { spawn } = require("node:child_process") as typeof import("node:child_process");
  const [program = "", ...args] = self().direct;
  const path = join(directory, "logs", `${role}.log`);
  const log = openSync(path, "a", 0o600);
  // It mostly waits, so a small heap matters more than quick collections. The caller's NODE_OPTIONS are for the job.
  const lean =
    args.length > 0
      ? ["--max-semi-space-size=1", "--optimize-for-size", "--single-threaded", "--no-opt"]
      : [];
  // It leaves this directory, and must still stand in the same line for the same machine.
  const places = ["ALLOT_LEASE_DIR", "ALLOT_SYSROOT"].map((name) => [name, env[name] && resolve(env[name])]);
  const child = spawn(program, [...lean, ...args, "submit", "--", directory], {
    cwd: "/",
    env: {
      ...env,
      ...Object.fromEntries(places),
      NODE_OPTIONS: undefined,
      NODE_EXTRA_CA_CERTS: undefined,
      [ROLE]: role,
    },
    detached: true,
    stdio: ["ignore", "pipe", log],
  });
  closeSync(log);
  const started = await new Promise<boolean>((settle) => {
    child.on("error", () => settle(false));
    child.stdout?.on("data", () => settle(true));
    child.on("close", () => settle(false));
  });
  child.stdout?.destroy();
  child.unref();
  if (started) return;
  const words = readOrEmpty(() => readFileSync(path, "utf8"))
    .trim()
    .replace(/^allot: /, "");
  throw new AllotError("failed", words.slice(-2000) || `${program} ended before it had begun`);
}

/** `args` are the record's directory; for a supervisor its spool, its part, and what follows `allot`. */
export async function runRole(
  role: string,
  [directory = "", part, ...run]: string[],
  env: Env,
): Promise<number> {
  if (role === "supervise")
    return (await import("../worker/batch-item.js")).runBatchItem(directory, Number(part), run, env);
  const submission = new SubmissionState(dirname(dirname(directory)), basename(directory), env);
  const ready = (): void => tolerate(() => writeSync(1, "ready\n"));
  if (role === "dispatch") await (await import("../worker/dispatcher.js")).dispatch(submission, env, ready);
  else {
    ready();
    // Each round releases what may run.
    const { watch } = await import("../follow/poll.js");
    await watch(submission, undefined, () =>
      submission.items.every(({ outcome }) => outcome.state !== "pending"),
    );
  }
  return 0;
}
