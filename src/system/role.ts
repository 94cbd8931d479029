import { resolve } from "node:path";
import type { Env } from "../units/env.js";
import type { ProcStat } from "../units/proc-stat.js";
import { procFile } from "./process-id.js";
import { self } from "./self.js";

/** Makes `allot submit` one of allot's own workers, and not a user's command. */
export const ROLE = "ALLOT_ROLE";

/** How to start one. It mostly waits, so a small heap matters more than quick collections. */
export function roleCommand(
  role: "dispatch" | "release" | "keep" | "meter" | "warn" | "follow-up",
  words: readonly string[],
  env: Env,
): { command: string[]; env: Env } {
  const [program = "", ...bundle] = self().direct;
  const lean =
    bundle.length > 0
      ? ["--max-semi-space-size=1", "--optimize-for-size", "--single-threaded", "--no-opt"]
      : [];
  // It leaves this directory, and must still stand in the same line for the same machine.
  const places = ["ALLOT_LEASE_DIR", "ALLOT_SYSROOT"].map((name) => [name, env[name] && resolve(env[name])]);
  return {
    command: [program, ...lean, ...bundle, "submit", "--", ...words],
    // The caller's options for Node are for the job.
    env: {
      ...env,
      ...Object.fromEntries(places),
      NODE_OPTIONS: undefined,
      NODE_EXTRA_CA_CERTS: undefined,
      [ROLE]: role,
    },
  };
}

export function isAllot(pid: number, { name }: ProcStat): boolean {
  if (!/^(node|allot|MainThread)/.test(name)) return false;
  const { front, direct } = self();
  const words = procFile(pid, "cmdline", "utf8").split("\0", 8);
  return words.includes(front) || words.includes(`${direct.at(-1)}`);
}
