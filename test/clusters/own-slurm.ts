import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll } from "vitest";
import { slurmEnv } from "./slurm-job.js";
import { script } from "./support.js";

/** Starts a Slurm with made-up nodes for the enclosing group. Its clients' variables are there once the tests run. */
export function ownSlurm(settings: Record<string, string>): Record<string, string> {
  const env = {};
  beforeAll(() => {
    const dir = mkdtempSync(join(tmpdir(), "allot-slurm-"));
    const variables = { ...process.env, ...settings, SLURM_TEST_DIR: dir };
    const run = (verb) => execFileSync(script("slurm"), [verb], { env: variables, stdio: "pipe" });
    execFileSync("chmod", ["755", dir]);
    run("up");
    Object.assign(env, slurmEnv(), { SLURM_CONF: `${dir}/etc/slurm.conf` });
    return () => {
      run("down");
      rmSync(dir, { recursive: true, force: true });
    };
  });
  return env;
}

/** A Slurm with real limits for one group of tests alone, which may fill or break it. */
export function ownAccountingSlurm(port: string) {
  const directory = `/var/tmp/slurm-accounting-${port}`;
  const env = { ...process.env, SLURM_TEST_ACCOUNTING_DIR: directory, SLURM_TEST_ACCOUNTING_PORT: port };
  const cluster = (verb) => void execFileSync(script("slurm-accounting"), [verb], { env, stdio: "pipe" });
  beforeAll(() => cluster("up"));
  afterAll(() => cluster("down"));
  return { directory, env: { SLURM_CONF: `${directory}/etc/slurm.conf` } };
}
