import { execFileSync } from "node:child_process";
import { afterAll, beforeAll } from "vitest";
import { script } from "./support.js";

/** A Slurm with real limits for one group of tests alone, which may fill or break it. */
export function ownAccountingSlurm(port: string) {
  const directory = `/var/tmp/slurm-accounting-${port}`;
  const env = { ...process.env, SLURM_TEST_ACCOUNTING_DIR: directory, SLURM_TEST_ACCOUNTING_PORT: port };
  const cluster = (verb) => void execFileSync(script("slurm-accounting"), [verb], { env, stdio: "pipe" });
  beforeAll(() => cluster("up"));
  afterAll(() => cluster("down"));
  return { directory, env: { SLURM_CONF: `${directory}/etc/slurm.conf` } };
}
