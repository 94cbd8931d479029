// Converted scripts run on the real schedulers, and a script at home is recorded as it was.
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { convert } from "../request/support.js";
import { user } from "../submit/support.js";
import { until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const env = clusterEnv("slurm", "gridengine");
const CLIENTS = { slurm: ["sbatch", "--parsable"], gridengine: ["qsub", "-terse"] };

/** Each script, and the files that it must leave. ID stands for the job's. */
const TO_SLURM = {
  "PBS Pro": [
    `#PBS -N fit -J 2-6:4 -j oe -o logs/fit.^array_index^ -v A=1
#PBS -l select=2:ncpus=2:mpiprocs=2
cd $PBS_O_WORKDIR
echo $PBS_ARRAY_INDEX $PBS_JOBNAME $A $(cat input) $(wc -l <$PBS_NODEFILE) $(sort -u $PBS_NODEFILE | wc -l) >&2`,
    { "logs/fit.2": "2 fit 1 data 4 2\n", "logs/fit.6": "6 fit 1 data 4 2\n" },
  ],
  "Torque, in tcsh": [
    `#PBS -S /bin/tcsh -t 0-1 -o logs/out -e logs/err -l nodes=1:ppn=3
cd $PBS_O_WORKDIR
set hosts = \`cat $PBS_NODEFILE\`
echo $PBS_ARRAYID $PBS_NP $#hosts \`cat input\``,
    { "logs/out-0": "0 3 3 data\n", "logs/out-1": "1 3 3 data\n", "logs/err-1": "" },
  ],
  "Grid Engine": [
    `#$ -cwd -N fit -pe smp 2 -t 1-3:2 -tc 1 -o logs/ -e logs/$JOB_NAME.$TASK_ID.err
echo $SGE_TASK_ID $SGE_TASK_LAST $NSLOTS $(cut -d' ' -f2 $PE_HOSTFILE) $(cat input); echo $JOB_NAME >&2`,
    { "logs/fit.oID.1": "1 3 2 2 data\n", "logs/fit.oID.3": "3 3 2 2 data\n", "logs/fit.3.err": "fit\n" },
  ],
  LSF: [
    `#BSUB -J "fit[1,5]%1" -n 3 -o logs/%J.%I
echo $LSB_JOBINDEX $LSB_DJOB_NUMPROC $(echo $LSB_HOSTS | wc -w) $(cat $LS_SUBCWD/input)`,
    { "logs/ID.1": "1 3 3 data\n", "logs/ID.5": "5 3 3 data\n" },
  ],
  Flux: [
    `#!/bin/sh
#flux: -N1 -n2 --cwd=logs --output=out.{{id}} --env=A=1
echo $A $FLUX_JOB_NNODES $(cat ../input)`,
    { "logs/out.ID": "1 1 data\n" },
  ],
  HTCondor: [
    `executable = /bin/echo
arguments = item $(Process)
output = logs/$(Cluster).$(Process)
queue 2`,
    { "logs/ID.0": "item 0\n", "logs/ID.1": "item 1\n" },
  ],
};

const TO_GRID_ENGINE = {
  "an array": [
    `#!/bin/bash
#SBATCH -J fit -c 2 --array=1-3:2%1 -o logs/%x.%A.%a --export=ALL,A=1
echo $SLURM_ARRAY_TASK_ID $SLURM_CPUS_PER_TASK $A $(cat $SLURM_SUBMIT_DIR/input) >&2`,
    { "logs/fit.ID.1": "1 2 1 data\n", "logs/fit.ID.3": "3 2 1 data\n" },
  ],
  "an array from 0, in another directory": [
    `#!/bin/bash
#SBATCH --array=0-1 -D logs -o out.%a -e err.%a
echo $SLURM_ARRAY_TASK_ID $(cat ../input); echo $SLURM_NTASKS >&2`,
    { "logs/out.0": "0 data\n", "logs/out.1": "1 data\n", "logs/err.1": "1\n" },
  ],
};

const scripts = [
  ...Object.entries(TO_SLURM).map(([name, [text, files]]) => ({ name, to: "slurm", text, files })),
  ...Object.entries(TO_GRID_ENGINE).map(([name, [text, files]]) => ({ name, to: "gridengine", text, files })),
];

describe.each(["the scheduler's own client", "allot submit"])("sent by %s", (sender) => {
  test.each(scripts)("$name leaves its files on $to", async ({ to, text, files }) => {
    const me = user(env);
    chmodSync(me.cwd, 0o777);
    mkdirSync(join(me.cwd, "logs"));
    me.write("input", "data\n");
    me.write("old", `${text}\n`);
    const [client, ...args] = CLIENTS[to];
    const input = convert(`${text}\n`, to).output;
    const answer =
      sender === "allot submit"
        ? await me.submit(["--to", to, "--file", "old"])
        : execFileSync(client, args, { env: me.env, cwd: me.cwd, input, encoding: "utf8" });
    const [id] = /\d+/.exec(answer);
    const found = () =>
      Object.fromEntries(
        Object.keys(files).map((name) => [
          name,
          me.has(name.replace("ID", id)) && me.read(name.replace("ID", id)),
        ]),
      );
    await until(
      () => JSON.stringify(found()) === JSON.stringify(files),
      () =>
        `${JSON.stringify(found())} in ${readdirSync(join(me.cwd, "logs"))} to be ${JSON.stringify(files)}\n${input}`,
    );
    // Grid Engine keeps a job in error whose directory goes before its epilog has run.
    await until(() => to !== "gridengine" || spawnSync("qstat", ["-j", id], { env }).status !== 0);
    expect(found()).toEqual(files);
  });
});

test.each([
  ["slurm", "#SBATCH -o log --open-mode=append"],
  ["gridengine", "#$ -cwd -j y -o log"],
])("allot submit adds to an output file where %s would", async (to, directive) => {
  const me = user(env);
  chmodSync(me.cwd, 0o777);
  me.write("log", "old\n");
  chmodSync(join(me.cwd, "log"), 0o666);
  me.write("job.sh", `#!/bin/sh\n${directive}\necho new\n`);
  await me.run(["submit", "--to", to, "--file", "job.sh", "--wait"]);
  expect(me.read("log")).toBe("old\nnew\n");
});

describe("at home", () => {
  const OPTIONS = [
    ["-N1", "--nodes 2", "--nodes=1-2"],
    [
      "-n2",
      "--ntasks-per-node=2",
      "--ntasks=2 --gpus-per-task=1",
      "-n2 --gpus-per-node=2",
      "-n2 -G 2",
      "-n2 --gres gpu:v100:1",
    ],
    ["-c2", "--mincpus=3", "--exclusive"],
    ["--mem=1000", "--mem-per-cpu 1G", "--mem=0"],
    ["-t 10:30", "--time=1-0", "-t0"],
    ["--mail-type=BEGIN", "--mail-type END,FAIL"],
    ["--mail-type=REQUEUE", "-J 'a b' # why", "--no-requeue", "--signal=USR1@90", "--nice=5"],
  ];
  const headers = fc
    .tuple(...OPTIONS.map((choices) => fc.option(fc.constantFrom(...choices), { freq: 4 })))
    .map((options) => options.flatMap((option) => (option ? `#SBATCH ${option}\n` : [])).join(""));
  const call = (command, args, input?) =>
    execFileSync(command, args, { env, input, cwd: "/", encoding: "utf8" });

  /** All that Slurm says of a held job, less what differs between any two. */
  function recorded(id, ...ignored) {
    const text = call("scontrol", ["show", "job", id]).replace(/SubmitLine=.*/, "");
    call("scancel", [id]);
    const varying = new RegExp(
      `^(JobId|(Submit|Eligible|Accrue)Time|LastSchedEval|Std\\w+|${ignored.join("|")})=`,
    );
    return text.split(/\s+/).filter((field) => !varying.test(field));
  }
  const held = (text, ...args) => call("sbatch", ["--parsable", "--hold", ...args], text).trim();

  test("sbatch records the same job before and after allot, also under a flag", () => {
    fc.assert(
      fc.property(headers, (header) => {
        const text = `#!/bin/sh\n#SBATCH -p main\n${header}true\n`;
        expect(recorded(held(convert(text, "slurm").output))).toEqual(recorded(held(text)));
        const { output } = convert(text, "slurm", { changes: { time: "2h" } });
        expect(recorded(held(output))).toEqual(recorded(held(text, "--time=120")));
      }),
      { numRuns: 30 },
    );
  });

  test("allot submit starts a Grid Engine script at home, with its input and its two files", async () => {
    const me = user(env);
    writeFileSync(join(me.home, "input"), "data\n");
    me.write("job.sge", "#$ -S /bin/sh -N fit -i input -o out\ncat; pwd >&2\n");
    const { id } = await me.json(["submit", "--to", "gridengine", "--file", "job.sge", "--wait"]);
    const inHome = (name) => readFileSync(join(me.home, name), "utf8");
    expect([inHome("out"), inHome(`fit.e${id.split(":")[1]}`)]).toEqual(["data\n", `${me.home}\n`]);
  });

  test("allot submit keeps the zeros in a script's file names", async () => {
    const me = user(env);
    me.write("job.sh", "#!/bin/sh\n#SBATCH -a 7 -o out.%3a\necho $SLURM_ARRAY_TASK_ID\n");
    await me.run(["submit", "--to", "slurm", "--file", "job.sh", "--wait"]);
    expect(me.read("out.007")).toBe("7\n");
  });

  test("sbatch records the same job when allot submits it", async () => {
    const me = user(env);
    for (const header of fc.sample(headers, 8)) {
      const text = `#!/bin/sh\n#SBATCH -p main -H -J a -o out\n${header}true\n`;
      me.write("job.sh", text);
      const [, id] = (await me.submit(["--to", "slurm", "--file", "job.sh"])).split(":");
      expect(recorded(id, "Command", "WorkDir"), text).toEqual(recorded(held(text), "Command", "WorkDir"));
    }
  });
});
