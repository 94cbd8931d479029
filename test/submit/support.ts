import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { ALLOT, BASE_PATH, exec, ROOT, scratch, start, until } from "../support/allot.js";

/** A user with a home and a working directory. Whatever they leave running is cancelled when the test ends. */
export function user(more: Record<string, string> = {}, command = ALLOT) {
  const [home, cwd] = [scratch(), scratch()];
  const env = { HOME: home, PATH: BASE_PATH, ALLOT_LEASE_DIR: join(home, "leases"), ...more };
  const state = join(home, ".local/state/allot");
  const options = (extra = {}, input?) => ({ cwd, input, env: { ...env, ...extra } });
  const run = (args, extra?, input?) => exec(command, args, options(extra, input));
  const json = async (args, extra?) => {
    const { stdout, stderr } = await run([args[0], "--json", ...args.slice(1)], extra);
    if (!stdout) throw new Error(stderr);
    return JSON.parse(stdout);
  };
  onTestFinished(() => {
    if (env.STAND_IN || !mayHaveWork(state, home)) return;
    const call = (args) => spawnSync(command, args, { env, encoding: "utf8", timeout: 40_000 }).stdout;
    const jobs = JSON.parse(call(["status", "--json"]) || "[]");
    const live = jobs.filter((job) => /pending|running/.test(job.state) && !job.warning);
    if (live.length > 0) call(["cancel", ...live.map(({ id }) => id)]);
  });
  return {
    home,
    cwd,
    env,
    state,
    run,
    json,
    start: (args, extra?) => start(command, args, options(extra)),
    async submit(args, extra?) {
      const { status, stdout, stderr } = await run(["submit", ...args], extra);
      if (status !== 0) throw new Error(`allot submit exited with ${status}: ${stderr}`);
      return stdout.trim();
    },
    /** Waits until a job's status passes the test, or is in that state. */
    reaches: (id, wanted, seconds = 40) =>
      until(
        async () => {
          const status = await json(["status", id]);
          return (typeof wanted === "string" ? status.state === wanted : wanted(status)) && status;
        },
        () => `${id} to be ${wanted}`,
        seconds,
      ),
    write: (name, text) => writeFileSync(join(cwd, name), text),
    read: (name) => readFileSync(join(cwd, name), "utf8"),
    has: (name) => existsSync(join(cwd, name)),
    /** The directory of a job's record. */
    record: (id) => join(state, "ids", id.replace(":", "-")),
    records: () => (existsSync(join(state, "jobs")) ? readdirSync(join(state, "jobs")) : []),
  };
}

/** Spares most tests a last `allot status`: local jobs are over once no process has their user's home. */
function mayHaveWork(state: string, home: string): boolean {
  if (!existsSync(join(state, "ids"))) return false;
  if (readdirSync(join(state, "ids")).some((id) => !id.startsWith("local-"))) return true;
  const names = (path: string): boolean => {
    try {
      return readFileSync(path).includes(home);
    } catch {
      return false;
    }
  };
  const pids = readdirSync("/proc").filter((name) => /^\d+$/.test(name));
  return pids.some((pid) => names(`/proc/${pid}/cmdline`) || names(`/proc/${pid}/environ`));
}

/** A command that runs until the file `name` is there. */
export const untilFile = (name = "go", then = "") => [
  "sh",
  "-c",
  `until [ -e ${name} ]; do sleep 0.05; done; ${then}`,
];

/** Shell scripts in place of a scheduler's clients. Each call is logged, and `$HERE` is their directory. */
export function standIns(scripts: Record<string, string>) {
  const here = join(scratch(), "bin");
  mkdirSync(here);
  const put = (name, body) => {
    writeFileSync(
      join(here, name),
      `#!/bin/sh\nHERE='${here}'\necho "${name} $*" >>"$HERE/calls"\n${body}\n`,
    );
    chmodSync(join(here, name), 0o755);
  };
  for (const [name, body] of Object.entries(scripts)) put(name, body);
  const calls = (name) => {
    const lines = existsSync(join(here, "calls"))
      ? readFileSync(join(here, "calls"), "utf8").split("\n")
      : [];
    return lines.filter((line) => line.startsWith(`${name} `));
  };
  return { here, put, calls, env: { PATH: `${here}:${BASE_PATH}`, STAND_IN: "1" } };
}

/** The most that ran at once, from a file of "+" for each start and "-" for each end. */
export function mostAtOnce(text) {
  let [now, most] = [0, 0];
  for (const sign of text.match(/^[+-]/gm)) {
    now += sign === "+" ? 1 : -1;
    most = Math.max(most, now);
  }
  return most;
}

export const AWKWARD = [
  "a b",
  "",
  "$HOME",
  "$$(x)",
  "`id`",
  "it's",
  '"q"',
  "\\",
  "*",
  "é✓",
  "-x",
  "%j",
  "{}",
  "1\n#SBATCH --bad\n#$ -bad\n",
  "\r",
];

/** Perl that holds this many MiB, with no second copy on the way. */
export const holds = (mebibytes) => `vec($held, (${mebibytes} << 20) - 1, 8) = 1`;

/** The local dispatcher of a submission, as its file tells. */
export const dispatcherOf = (me, id) =>
  JSON.parse(readFileSync(join(me.record(id), "dispatcher.json"), "utf8"));

/** HTCondor's jobs run as nobody, who may not be able to read the checkout. */
export function copyForOthers() {
  const directory = scratch();
  cpSync(join(ROOT, "dist"), join(directory, "dist"), { recursive: true });
  return join(directory, "dist/allot.cjs");
}
