// The clients are stand-ins. Their output was not recorded: see fixtures/control, and pbs-flux.test.ts for what was.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseLsfJobs as lsf } from "../../src/schedulers/lsf/control.js";
import { parsePbsJobs as pbs } from "../../src/schedulers/pbs/control.js";
import { parseSacct as sacct } from "../../src/schedulers/slurm/control-accounts.js";
import { parseSqueue } from "../../src/schedulers/slurm/control-output.js";
import { slurmFinisher } from "../../src/schedulers/slurm/finish.js";
import { attach, submit } from "../../src/submit/submit.js";
import { exec, ROOT } from "../support/allot.js";
import { standIns, user } from "./support.js";

const sample = (name) => readFileSync(join(ROOT, "test/fixtures/control", name), "utf8");
const brief = ({ id, index, state, exitCode }) =>
  [index === undefined ? id : `${id}_${index}`, state, exitCode].join(" ").trim();

test.each([
  ["torque-qstat.txt", pbs, "51 timeout,52_3 completed 0,53 pending"],
  [
    "lsf-bjobs.json",
    lsf,
    "61 pending,62_1 completed 0,62_2 timeout 140,63 failed 3,64 cancelled 130,65 out-of-memory 130,66 running",
  ],
  [
    "slurm-sacct.txt",
    sacct,
    "71 timeout,72_1 out-of-memory,72_2 cancelled,72_3 cancelled,73 failed 3,74 preempted",
  ],
])("the states in %s", (name, parse, expected) => {
  expect(parse(sample(name)).map(brief)).toEqual(expected.split(","));
});

test("reasons, tags and usage", () => {
  const memoryBytes = 2 * 2 ** 20;
  expect(
    lsf(`Cannot connect to LSF. Please wait ...\n${sample("lsf-bjobs.json")}`).slice(0, 3),
  ).toMatchObject([
    { reason: "Job slot limit reached" },
    { seconds: 125, cpuSeconds: 70.5, memoryBytes },
    { seconds: 602, cpuSeconds: 9, memoryBytes: 1.5 * 2 ** 30 },
  ]);
  expect(sacct(sample("slurm-sacct.txt"))[0]).toMatchObject({ seconds: 125, cpuSeconds: 70.5, memoryBytes });
});

test("Torque: status 271 is a limit where the element's log says so, and a forgotten job can be cancelled", async () => {
  const job = (index, lines) => `Job Id: 5[${index}].head\\n    job_state = ${lines}\\n`;
  const ended = "C\\n    exit_status = 271";
  const { env, calls } = standIns({
    qsub: "echo '5[].head'",
    qstat: `printf '${job(1, ended)}${job(2, ended)}'; [ -e "$HERE/gone" ] || printf '${job(3, "Q")}'`,
    qdel: 'touch "$HERE/gone"; echo "qdel: nonexistent job id: 5[].head" >&2; exit 153',
  });
  const me = user(env);
  me.write("site.toml", '[pbs]\ndialect = "torque"\n');
  const profile = join(me.cwd, "site.toml");
  const sweep = await submit(["echo"], { to: "pbs", profile, each: [1, 2, 3], env: me.env, cwd: me.cwd });
  const [, log] = / -o (\S+) -t 1-3 /.exec(calls("qsub")[0]);
  writeFileSync(`${log}-1`, "=>> PBS: job killed: walltime 75 exceeded limit 60\n");
  await sweep.cancel();
  expect((await sweep.status()).items.map(({ state }) => state)).toEqual([
    "timeout",
    "cancelled",
    "cancelled",
  ]);
});

const next = (client) => `id=$(grep -c "^${client}" "$HERE/calls")`;
const forEach = (client, body) =>
  `for id in $(seq "$(grep -c "^${client}" "$HERE/calls")"); do grep -qE "^(qdel|bkill|flux cancel)" "$HERE/calls" || ${body}; done`;

test.each([
  {
    to: "pbs",
    clients: {
      qsub: `${next("qsub")}; echo $id.head`,
      qstat: forEach("qsub", 'printf "Job Id: $id.head\\n    job_state = Q\\n"'),
      qdel: "",
    },
    sent: /^qsub .*-J 1-3%2 -W depend=afterok:1\.head /,
    inside: { PBS_JOBID: "2[2].head", PBS_ARRAY_INDEX: "2" },
    ended: ["qdel", "qdel 2[].head"],
  },
  {
    to: "lsf",
    clients: {
      bsub: `${next("bsub")}; echo "Job <$id> is submitted to default queue <normal>."`,
      bjobs: `echo '{"RECORDS": ['; ${forEach("bsub", `echo "{\\"JOBID\\": \\"$id\\", \\"STAT\\": \\"PEND\\"},"`)}; echo '{}]}'`,
      bparams: "echo 'MAX_JOB_ARRAY_SIZE = 1000'",
      bkill: "",
    },
    sent: /^bsub .*-J a_b\[1-3\]%2 -w done\(1\) -ti /,
    inside: { LSB_JOBID: "2", LSB_JOBINDEX: "2" },
    ended: ["bkill", "bkill 2"],
  },
  {
    to: "flux",
    clients: {
      flux: `case $1 in batch) ${next("flux batch")}; echo ƒ$id ;; jobs) echo '{"jobs": ['; ${forEach("flux batch", `printf '{"jobid": "ƒ%s", "status": "SCHED", "name": "%s"},' $id "$(ls "$HOME/.local/state/allot/jobs" | xargs)"`)}; echo '{"jobid": "ƒ0"}]}' ;; esac`,
    },
    sent: /^flux batch .*--dependency=afterok:f1 --dependency=afterany:f2 /,
    inside: { FLUX_ENCLOSING_ID: "ƒ3" },
    ended: ["flux cancel", "flux cancel f2 f4"],
  },
])(
  "$to: a capped sweep after a job is sent, its batch script runs, and the rest is cancelled",
  async ({ to, clients, sent, inside, ended }) => {
    const { env, calls } = standIns(clients);
    const me = user({ ...env, MINE: "x" });
    const options = { to, env: me.env, cwd: me.cwd };
    const first = await submit(["true"], options);
    const sweep = await submit(["sh", "-c", 'echo "$0 $MINE"'], {
      ...options,
      each: ["a", "b", "c"],
      request: { name: "a+b" },
      maxRunning: 2,
      after: first.id,
    });
    const submissions = calls(to === "flux" ? "flux batch" : Object.keys(clients)[0]);
    expect(submissions.at(-1)).toMatch(sent);
    expect(await sweep.status()).toMatchObject({ state: "pending", reason: `waiting for ${first.id}` });

    const script = submissions
      .at(to === "flux" ? -2 : -1)
      .split(" ")
      .at(-1);
    // On PBS a job checks for itself that the one before it has completed.
    if (to === "pbs") await exec("/bin/sh", [submissions[0].split(" ").at(-1)], { env: { PBS_JOBID: "1" } });
    // Only PBS does not pass the client's variables on.
    expect(
      (await exec("/bin/sh", [script], { env: { ...inside, ...(to !== "pbs" && me.env) } })).status,
    ).toBe(0);
    const { state, output } = await attach(`${sweep.id}_2`, { env: me.env }).status();
    expect([state, readFileSync(output, "utf8")]).toEqual(["completed", "b x\n"]);

    await sweep.cancel();
    expect(calls(ended[0])).toEqual([ended[1]]);
    expect((await sweep.status()).counts).toEqual({ cancelled: 2, completed: 1 });
  },
);

test.each([
  ["768", 3],
  ["3:0", 3],
  ["9", 137],
  ["0:9", 137],
])("squeue's exit code %s, as old or new Slurm writes it, is %i", (text, exitCode) => {
  expect(parseSqueue(`66|N/A|FAILED|${text}|0:01@0|None|job.sh`)).toMatchObject([{ exitCode }]);
});

test.each([
  ["3\n4\n5\n9\n", ["57_[3-5,9]"]],
  ["CLUSTER: west\n4\n3\n", ["57_[3-4]"]],
  ["N/A\n", ["57"]],
  ["", []],
])("where %j waits, Slurm resizes %j, since it would shrink what runs too", async (waiting, jobs) => {
  const { env, here, calls } = standIns({ squeue: 'cat "$HERE/waiting"', scontrol: "" });
  writeFileSync(`${here}/waiting`, waiting);
  await slurmFinisher.resize("57", { memory: "129M" }, { env, settings: {}, unreachable: /never/ });
  expect(calls("scontrol")).toEqual(jobs.map((job) => `scontrol update JobId=${job} MinMemoryNode=129`));
});
