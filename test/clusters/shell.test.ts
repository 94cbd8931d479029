import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { ALLOT, scratch, until } from "../support/allot.js";
import { inTerminal, PROMPT } from "../support/terminal.js";
import { clusterEnv } from "./support.js";

const QUEUE_SECONDS = 200;

const hasEnded = (id, env) =>
  until(
    () => !execFileSync("squeue", ["-h", "-o", "%i"], { env, encoding: "utf8" }).split("\n").includes(id),
  );

test("on Slurm, a shell has a terminal in its job, and leaving it ends the job", async () => {
  const [env, cwd] = [clusterEnv("slurm"), scratch()];
  const terminal = inTerminal(
    [ALLOT, "shell", "--gpus", "1", "--cpus", "2", "--time", "10m"],
    { ...env, MINE: "a b" },
    cwd,
  );
  await terminal.sees(PROMPT, QUEUE_SECONDS);
  terminal.type('echo "has $(tty) $SLURM_JOB_ID|$CUDA_VISIBLE_DEVICES|$OMP_NUM_THREADS|$MINE|$PWD."\n');
  const [, id, seen] = await terminal.sees(/has \/dev\/pts\/\d+ (\d+)\|(.*)\./);
  expect(seen.split("|")).toEqual([expect.stringMatching(/^[\w-]+$/), "2", "a b", cwd]);
  terminal.type("sh -c 'echo asleep $((1 + 1)); exec sleep 600'\n");
  await terminal.sees(/asleep 2/);
  terminal.type("\x03");
  await terminal.sees(/asleep 2.*[#$] $/s);
  terminal.type("exit 7\n");
  expect(await terminal.status).toBe(7);
  await hasEnded(id, env);
});

test("on Slurm, a command can start the job's tasks, and the job ends when the terminal goes", async () => {
  const env = clusterEnv("slurm");
  const script = '"$0" run -- sh -c "echo rank \\$ALLOT_RANK" && echo "job $SLURM_JOB_ID." && exec sleep 600';
  const terminal = inTerminal(
    [ALLOT, "shell", "--nodes", "2", "--time", "10m", "--", "sh", "-c", script, ALLOT],
    env,
  );
  const [, id] = await terminal.sees(/job (\d+)\./, QUEUE_SECONDS);
  await terminal.sees(/rank 0.*rank 1|rank 1.*rank 0/s);
  terminal.hangUp();
  await hasEnded(id, env);
});

test("on Slurm, status has the scheduler's estimate of a start", async () => {
  const env = { ...clusterEnv("slurm"), XDG_STATE_HOME: scratch() };
  const allot = (...words) => execFileSync(ALLOT, words, { env, cwd: env.XDG_STATE_HOME, encoding: "utf8" });
  const id = allot("submit", "--extra", "slurm:begin=now+2hours", "true").trim();
  try {
    const at = await until(() => JSON.parse(allot("status", "--json", id)).expectedStartAt);
    expect((Date.parse(at) - Date.now()) / 3_600_000).toBeCloseTo(2, 0);
  } finally {
    allot("cancel", id);
  }
});
