import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitTree, sh } from "../submit/freeze-support.js";
import { standIns, untilFile, user } from "../submit/support.js";
import { alive, ROOT, scratch, until } from "../support/allot.js";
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

test("on Slurm, a job that is killed with its allot finds its checkpoint when requeued, and wait brings the last home", async () => {
  const env = clusterEnv("slurm");
  const me = user(env);
  const train =
    'echo one >>next; [ ! -e steps ] || cat steps >>next; mv next steps; touch "$HOME/saved-$(wc -l <steps)"';
  commitTree(me.cwd, { "train.sh": `${train}; exec sleep 600\n` });
  const id = await me.submit(["--freeze", "--", "sh", "train.sh"]);
  const number = id.split(":")[1];
  const scontrol = (...args) => execFileSync("scontrol", args, { env, stdio: "pipe" });
  const supervisor = (): number =>
    Number(sh(me.home, `pgrep -f '[s]ubmit -- ${me.state}/jobs/'`).split("\n")[0]);
  me.write("train.sh", "exit 1\n");

  await until(() => existsSync(join(me.home, "saved-1")), undefined, 120);
  // Stopped, it can do nothing when Slurm ends the job, and is killed with it.
  const first = supervisor();
  process.kill(first, "SIGSTOP");
  scontrol("requeue", number);
  process.kill(first, "SIGKILL");
  await until(() => !alive(first));
  await until(
    () => {
      const pending = /JobState=PENDING/.test(String(scontrol("show", "job", number)));
      if (pending) scontrol("update", `JobId=${number}`, "StartTime=now");
      return pending || existsSync(join(me.home, "saved-2"));
    },
    undefined,
    120,
  );
  await until(() => existsSync(join(me.home, "saved-2")), undefined, 200);
  process.kill(supervisor(), "SIGKILL");
  expect(me.read("steps")).toBe("one\n");
  expect((await me.json(["wait", id])).state).not.toBe("completed");
  expect([me.read("steps"), copiesOf(me)]).toEqual(["one\none\n", []]);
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
