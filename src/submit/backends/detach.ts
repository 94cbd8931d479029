// Starts the part of allot that outlives `allot submit`.

import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { AllotError } from "../../errors.js";
import { readOrEmpty } from "../../system/files.js";
import { roleCommand } from "../../system/role.js";
import { startProcess } from "../../system/spawn.js";
import type { Env } from "../../units/env.js";
import type { SubmissionState } from "../record/submission.js";

/** In a session of its own, so that neither Ctrl-C nor a logout reaches it. Resolves when it says that it is at work. */
export async function detach(
  role: "dispatch" | "release" | "keep",
  { directory }: SubmissionState,
  env: Env,
  /** How many dispatchers have died, or a keeper's number. */
  restarts = 0,
): Promise<void> {
  const path = join(directory, "logs", `${role}.log`);
  const log = openSync(path, "a", 0o600);
  const worker = roleCommand(role, restarts > 0 ? [directory, `${restarts}`] : [directory], env);
  const child = startProcess(worker.command, {
    cwd: "/",
    env: worker.env,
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
  throw new AllotError("failed", words.slice(-2000) || `${worker.command[0]} ended before it had begun`);
}
