// Starts the part of allot that outlives `allot submit`.

import { closeSync, openSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { AllotError } from "../../errors.js";
import { readOrEmpty } from "../../system/files.js";
import { self } from "../../system/self.js";
import { startProcess } from "../../system/spawn.js";
import type { Env } from "../../units/env.js";
import type { SubmissionState } from "../record/submission.js";
import { ROLE } from "../record/variables.js";

/** In a session of its own, so that neither Ctrl-C nor a logout reaches it. Resolves when it says that it is at work. */
export async function detach(
  role: "dispatch" | "release",
  { directory }: SubmissionState,
  env: Env,
): Promise<void> {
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
  const child = startProcess([program, ...lean, ...args, "submit", "--", directory], {
    cwd: "/",
    env: {
      ...env,
      ...Object.fromEntries(places),
      NODE_OPTIONS: undefined,
      NODE_EXTRA_CA_CERTS: undefined,
      [ROLE]: role,
    },
    ownGroup: true,
    stdio: ["ignore", "pipe", log],
  });
  closeSync(log);
  const started = await new Promise<boolean>((settle) => {
    child.stdout?.on("data", () => settle(true));
    void Promise.all([child.ended, child.drained]).then(() => settle(false));
  });
  child.stdout?.destroy();
  child.unref();
  if (started) return;
  const words = readOrEmpty(() => readFileSync(path, "utf8"))
    .trim()
    .replace(/^allot: /, "");
  throw new AllotError("failed", words.slice(-2000) || `${program} ended before it had begun`);
}
