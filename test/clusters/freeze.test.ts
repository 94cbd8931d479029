import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitTree, sh } from "../submit/freeze-support.js";
import { standIns, untilFile, user } from "../submit/support.js";
import { ROOT, scratch, until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const copiesOf = (me) => readdirSync(join(me.cwd, ".git/allot-frozen")).filter((name) => name !== "results");

function userOn(scheduler: string) {
  // HTCondor's jobs run as nobody, who may not be able to read the checkout.
  const shared = scratch();
  cpSync(join(ROOT, "dist"), join(shared, "dist"), { recursive: true });
  const me = user(clusterEnv(scheduler), join(shared, "dist/allot.cjs"));
  chmodSync(me.cwd, 0o777);
  return me;
}

test("on Slurm, every node and item runs the code that was submitted, and needs no git", async () => {
  const env = clusterEnv("slurm");
  const me = user(env);
  commitTree(me.cwd, { "sub/run.sh": "", ".gitignore": "data\n", "data/x": "data\n", items: "a\nb\nc\n" });
  me.write("sub/run.sh", 'mkdir -p out; echo "one $(cat data/x)" >"out/$1$ALLOT_RANK"\n');
  me.write(
    "job.sh",
    "#!/bin/sh\n#SBATCH -N 2\ncd \"$SLURM_SUBMIT_DIR\"\nsrun sh -c 'sh sub/run.sh s$SLURM_PROCID'\n",
  );
  const git = standIns({ git: "exit 1" });
  const gate = await me.submit(["--", ...untilFile(join(me.home, "go"))]);
  const frozen = ["--freeze", "--after", gate, "--env", `PATH=${git.here}:${env.PATH}`];
  const ids = [
    await me.submit([...frozen, "--nodes", "2", "--", "sh", "sub/run.sh", "n"]),
    await me.submit([...frozen, "--each", "items", "--", "sh", join(me.cwd, "sub/run.sh"), "{}"]),
    await me.submit([...frozen, "--file", "job.sh"]),
  ];
  me.write("sub/run.sh", "exit 1\n");
  sh(me.home, "touch go");
  expect(await me.run(["wait", ...ids])).toMatchObject({ status: 0 });
  const names = ["a0", "b0", "c0", "n0", "n1", "s0", "s1"];
  expect(sh(me.cwd, "cd out; grep . *")).toBe(names.map((name) => `${name}:one data\n`).join(""));
  expect([git.calls("git"), copiesOf(me)]).toEqual([[], []]);
});

test("on Slurm, what a job saved before it was killed with its allot reaches wait, and its next attempt", async () => {
  const me = user(clusterEnv("slurm"));
  const lines = [
    'echo "$ALLOT_ATTEMPT" >next; [ ! -e "$1" ] || cat "$1" >>next; mv next "$1"',
    // Its supervisor is the one process that names a record in this home.
    `kill -9 $(pgrep -f 'submit -- ${me.state}/jobs/')`,
  ];
  commitTree(me.cwd, { "train.sh": `${lines.join("\n")}\n` });
  const id = await me.submit(["--freeze", "--", "sh", "train.sh", "once"]);
  const number = id.split(":")[1];
  const queue = (): string => String(execFileSync("squeue", ["-h", "-o", "%i"], { env: me.env }));
  await until(() => !queue().split("\n").includes(number), undefined, 120);
  expect(me.has("once")).toBe(false);
  expect(await me.json(["wait", id])).toMatchObject({ state: "failed" });
  expect(me.read("once")).toBe("1\n");

  const retried = await me.submit(["--freeze", "--retries", "1", "--", "sh", "train.sh", "twice"]);
  expect(await me.json(["wait", retried])).toMatchObject({ state: "failed" });
  expect([me.read("twice"), copiesOf(me)]).toEqual(["2\n1\n", []]);
});

test.each(["gridengine", "htcondor"])("on %s, a job and its retry run the frozen code", async (scheduler) => {
  const me = userOn(scheduler);
  commitTree(me.cwd, { "run.sh": 'echo one >>result; [ "$(wc -l <result)" = 2 ]\n' });
  const id = await me.submit(["--freeze", "--", "sh", "run.sh"]);
  me.write("run.sh", "exit 9\n");
  expect(await me.json(["wait", id])).toMatchObject({ state: "failed", exitCode: 1 });
  expect(await me.run(["submit", "--retry-failed", id, "--wait"])).toMatchObject({ status: 0 });
  expect(me.read("result")).toBe("one\none\n");
});

test("on HTCondor, a job that has been removed keeps its copy while it saves its work", async () => {
  const me = userOn("htcondor");
  const go = join(scratch(), "go");
  const saves = `echo saved >next; echo saving; until [ -e ${go} ]; do sleep 0.1; done; mv next state; exit`;
  commitTree(me.cwd, { "run.sh": `trap '${saves}' TERM; echo started; while :; do sleep 0.1; done` });
  const id = await me.submit(["--freeze", "--output", "log", "--", "sh", "run.sh"]);
  await until(() => me.has("log") && me.read("log").includes("started"), undefined, 120);
  execFileSync("condor_rm", [id.split(":")[1]], { env: me.env });
  await until(() => me.read("log").includes("saving"));
  expect(await me.json(["status", id])).toMatchObject({ state: "running" });
  sh(me.home, `touch ${go}`);
  expect(await me.json(["wait", id])).toMatchObject({ state: "cancelled" });
  expect(me.read("state")).toBe("saved\n");
});

test("on Slurm, each item's retry runs the frozen code, and goes on from its own checkpoint", async () => {
  const me = user(clusterEnv("slurm"));
  const step = 'echo "$ALLOT_ATTEMPT" >>"steps-$1"; echo "exit 9" >run.sh; [ "$ALLOT_ATTEMPT" = 2 ]\n';
  commitTree(me.cwd, { "run.sh": step, items: "a\nb\n" });
  const words = ["--freeze", "--retries", "1", "--each", "items", "--wait", "--", "sh", "run.sh", "{}"];
  expect(await me.json(["submit", ...words])).toMatchObject({ counts: { completed: 2 } });
  expect([me.read("steps-a"), me.read("steps-b"), copiesOf(me)]).toEqual(["1\n2\n", "1\n2\n", []]);
});
