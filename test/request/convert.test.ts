import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shapeOf } from "../../src/request/shape.js";
import { parseScript } from "../../src/schedulers/parse.js";
import { user } from "../submit/support.js";
import { scratch } from "../support/allot.js";
import { convert, findings, read } from "./support.js";

const cases = JSON.parse(readFileSync(new URL("../cases/conversions.json", import.meta.url), "utf8"));
const script = (...lines) => `#!/bin/bash\n${lines.join("\n")}\n`;

/** Runs a converted script from a directory named work, with the variables that its scheduler would set. */
function run(text, variables = {}) {
  const home = scratch();
  const cwd = join(home, "work");
  mkdirSync(join(cwd, "sub"), { recursive: true });
  writeFileSync(join(home, "job"), text);
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    TMPDIR: home,
    SLURM_JOB_ID: "7",
    SLURM_SUBMIT_DIR: cwd,
    PBS_O_WORKDIR: cwd,
    ...variables,
  };
  const printed = execFileSync("bash", [join(home, "job")], { cwd, env, encoding: "utf8" });
  return { printed, home, read: (name) => readFileSync(join(home, name), "utf8") };
}

test.each(cases)("$id", ({ script: text, to, shape, output = [], notes = [], refusal, prints, ...rest }) => {
  expect.hasAssertions();
  if (shape) expect(shapeOf(read(text).request)).toMatchObject(shape);
  if (rest.findings) expect(findings(text)).toEqual(rest.findings);
  if (refusal)
    return expect(() => convert(text, to)).toThrow(
      expect.objectContaining({ hint: expect.stringContaining(refusal) }),
    );
  if (!to) return;
  const converted = convert(text, to);
  for (const pattern of output) expect(converted.output).toMatch(new RegExp(pattern, "m"));
  for (const pattern of notes) expect(converted.notes).toMatch(new RegExp(pattern));
  if (prints) expect(run(converted.output, rest.variables).printed).toBe(prints);
});

describe("what every scheduler has", () => {
  const SAME_JOB = {
    slurm: [
      "#SBATCH --array=2-8:3%2",
      "#SBATCH --output=o.%a",
      "#SBATCH --error=e.%a",
      "#SBATCH --mail-type=END",
      "#SBATCH --mail-user=a@b.c",
      "#SBATCH --export=ALL,A=1",
      "#SBATCH --hold",
      "#SBATCH --dependency=afterany:5",
    ],
    gridengine: [
      "#$ -t 2-8:3",
      "#$ -tc 2",
      "#$ -o o.$TASK_ID",
      "#$ -e e.$TASK_ID",
      "#$ -m e",
      "#$ -M a@b.c",
      "#$ -v A=1",
      "#$ -h",
      "#$ -hold_jid 5",
      "#$ -cwd",
    ],
    pbs: [
      "#PBS -J 2-8:3%2",
      "#PBS -o o.^array_index^",
      "#PBS -e e.^array_index^",
      "#PBS -m e",
      "#PBS -M a@b.c",
      "#PBS -v A=1",
      "#PBS -h",
      "#PBS -W depend=afterany:5",
    ],
    lsf: [
      "#BSUB -J job[2-8:3]%2",
      "#BSUB -oo o.%I",
      "#BSUB -eo e.%I",
      "#BSUB -N",
      "#BSUB -u a@b.c",
      '#BSUB -env "all, A=1"',
      "#BSUB -H",
      "#BSUB -w ended(5)",
    ],
  };
  const names = Object.keys(SAME_JOB);

  test.each(names.flatMap((from) => names.filter((to) => to !== from).map((to) => [from, to])))(
    "goes from %s to %s",
    (from, to) => {
      const { output, notes } = convert(script(...SAME_JOB[from], "./run"), to);
      // Grid Engine adds to a file, which is LSF's -o.
      const lines = (from === "gridengine" ? output.replace(/#BSUB -[oe]\b/g, "$&o") : output)
        .replaceAll('"', "")
        .split("\n");
      expect(lines).toEqual(expect.arrayContaining(SAME_JOB[to].map((line) => line.replaceAll('"', ""))));
      expect(notes).not.toContain("left out");
      expect(findings(output)).toEqual([]);
    },
  );

  test.each([
    ["#PBS -N a -o out.txt", "slurm", ["--output=out.txt", "--error=%x.e%j"]],
    ["#PBS -t 1-3 -j oe -o out", "slurm", ["--array=1-3", "--output=out-%a"]],
    ["#$ -cwd -j y -o logs/ -t 1-3", "slurm", ["--output=logs/%x.o%A.%a"]],
    ["#$ -wd /data -j y -o 100%.txt", "slurm", ["--chdir=/data", "--output=100%%.txt", "--open-mode=append"]],
    ["#SBATCH -o %x-%j.out", "gridengine", ['-o "$JOB_NAME-$JOB_ID.out"', "-j y", "-V"]],
    ["#SBATCH --mail-type=BEGIN\n#SBATCH --mail-type=FAIL", "pbs", ["-m ba"]],
    ["#SBATCH -a 0-4%2 -o o.%a", "htcondor", ["queue 5", "max_materialize = 2", "output = o.$(Process)"]],
    ["#flux: -n1 --output=o.{{id}} --urgency=hold", "slurm", ["--output=o.%j", "--hold"]],
    ["#SBATCH -d afterok:5 -o o.%j", "flux", ["--dependency=afterok:5", '--output="o.{{id.dec}}"']],
  ])("%j is written for %s", (header, to, parts) => {
    const { output } = convert(script(header, "./run"), to);
    for (const part of parts) expect(output).toContain(`${part}\n`);
  });

  test("a directive's shell becomes the #! line, and the prelude is in its words", () => {
    const { output } = convert("#PBS -S /bin/tcsh\ncd $PBS_O_WORKDIR\n", "slurm");
    expect(output).toMatch(/^#!\/bin\/tcsh\n.*\nsetenv PBS_O_WORKDIR /s);
  });

  test.each([
    ["0-6:3", ["0", "3", "6"]],
    ["4,10-11", ["4", "10", "11"]],
  ])("the array %s keeps its numbers and files where it is numbered anew", (range, indices) => {
    const { output } = convert(
      script(`#SBATCH -a ${range} -o out.%2a`, "echo $SLURM_ARRAY_TASK_ID"),
      "gridengine",
    );
    expect(output).toContain("#$ -t 1-3\n");
    for (const [at, index] of indices.entries())
      expect(run(output, { SGE_TASK_ID: `${at + 1}` }).read(`work/out.${index.padStart(2, "0")}`)).toBe(
        `${index}\n`,
      );
  });

  test("a job starts where it did, and its output goes where it went", () => {
    const atHome = run(convert(script("#$ -j y -o out", "pwd"), "slurm").output);
    expect(atHome.read("out")).toBe(`${atHome.home}\n`);
    const { output } = convert(script("#SBATCH -D sub -o out", "basename $PWD"), "pbs");
    expect([run(output).printed, /-o (.*)/.exec(output)[1]]).toEqual(["sub\n", "sub/out"]);
  });

  test("a condition that cannot be written holds the job", () => {
    const { output, notes } = convert(script("#$ -hold_jid prepare", "./run"), "slurm");
    expect(output).toContain("#SBATCH --hold\n");
    expect(notes).toMatch(/waiting for "prepare" cannot be written for Slurm, so the job is held/);
  });

  test.each([
    [script("#SBATCH -a 1-4", "./run"), "flux", /an array of 4 jobs/],
    ["executable = run\nqueue name in (a, b)\n", "slurm", /a job for each item/],
    [script("#PBS -l mem=4000", "./run"), "slurm", /in which no job can run/],
    [script("#BSUB -R rusage[mem=8000000]", "./run"), "slurm", /has no unit/],
  ])("%j is refused for %s", (text, to, message) => expect(() => convert(text, to)).toThrow(message));
});

describe("the body", () => {
  test("is kept, and gets just the variables that it reads", () => {
    const body = "# $PBS_JOBNAME\ncd $PBS_O_WORKDIR\nwc -l <$PBS_NODEFILE\nprintenv PBS_JOBID\n";
    const { output } = convert(`#PBS -l nodes=1:ppn=3\n${body}`, "slurm");
    expect(output.endsWith(`\n${body}`)).toBe(true);
    expect(output.match(/(?<=^export )\w+/gm)).toEqual(["PBS_O_WORKDIR", "PBS_JOBID", "PBS_NODEFILE"]);
    expect(run(output).printed).toBe("3\n7\n");
  });

  test("gets an array's index even if only its program reads it", () => {
    const { output } = convert(script("#BSUB -J a[1-9]", "env | grep ^LSB_"), "slurm");
    expect(run(output, { SLURM_ARRAY_TASK_ID: "4" }).printed).toBe("LSB_JOBINDEX=4\n");
  });

  test("gets a scratch directory that it may empty", () => {
    const { printed, home } = run(
      convert(script("#$ -cwd", "ls -A $TMPDIR; dirname $TMPDIR"), "slurm").output,
    );
    expect(printed).toBe(`${home}\n`);
  });

  test("in another language runs whole, behind a shell", () => {
    const body = "#!/usr/bin/env perl\nprint $ENV{NSLOTS}, <<'END_OF_SCRIPT';\n `a`\nEND_OF_SCRIPT\n";
    const { output } = convert(body.replace("\n", "\n#$ -cwd -pe smp 3\n"), "slurm");
    expect(output).toContain(body);
    expect(run(output).printed).toBe("3 `a`\n");
  });

  test.each([
    ["-l wd", "basename $PWD", "work"],
    ["-d sub", "cd $PBS_O_WORKDIR; basename $PWD", "sub"],
  ])("under PBS's %s works where it did", (option, body, directory) =>
    expect(run(convert(script(`#PBS ${option}`, body), "slurm").output).printed).toBe(`${directory}\n`),
  );

  test("gets users' text as text", () => {
    const text = script(`#SBATCH -J 'a$(b)\`c\`"' --export='A=$(x) y;z'`, 'echo "$SLURM_JOB_NAME $A"');
    expect(run(convert(text, "local").output).printed).toBe('a$(b)`c`" $(x) y;z\n');
  });

  test.each([
    [
      script("#BSUB -n 1", "# jsrun", "echo jsrun", "time /opt/bin/jsrun ./a"),
      /^jsrun, on line 5, .* with srun/m,
    ],
    [script("#PBS -q a", "cat $PBS_GPUFILE"), /not set on Slurm.*: PBS_GPUFILE on line 3/],
    [script("#$ -cwd", "./a $SGE_TASK_ID"), /no directive makes it an array/],
    [
      script("#PBS -a 1200 -l jobfs=1gb", "./a"),
      /the earliest start \(-a 1200\), the site's resource \(-l jobfs=1gb\)/,
    ],
  ])("of %j is told what to edit", (text, note) => expect(convert(text, "slurm").notes).toMatch(note));
});

test("a script that writes a script for the new scheduler is still converted", () => {
  const text = script("#PBS -q a", "cat >next <<END", "#SBATCH -p b", "END");
  expect(parseScript(text, { scheduler: "slurm", env: {}, cwd: "/" }).request.partition).toBe("a");
});

test("a guess is not noted once a profile has settled it", () => {
  const text = script('#BSUB -n 6 -R "span[hosts=1] rusage[mem=3GB]"', "./run");
  expect(convert(text, "slurm", { dialects: { settled: ["lsf.memory_per_task"] } }).notes).toBe("");
});

test("submit runs another scheduler's array on the local queue, and says what request says", async () => {
  const me = user();
  const body = 'echo "$SGE_TASK_ID $NSLOTS $A $LINENO"; echo $JOB_ID >>ids; : qrsh';
  me.write("job.sge", script("#$ -cwd -pe smp 1 -t 2-6:4 -tc 1 -v A=b", "#$ -j y -o out.$TASK_ID", body));
  const { status, stderr } = await me.run(["submit", "--to", "local", "--file", "job.sge", "--wait"]);
  expect([status, me.read("out.2"), me.read("out.6")]).toEqual([0, "2 1 b 4\n", "6 1 b 4\n"]);
  expect(me.read("ids")).toMatch(/^(\d+\n)\1$/);
  expect(stderr).toContain("qrsh, on line 4, belongs to Grid Engine");
});

describe("a variable stays in the prelude where the body sets it", () => {
  test.each([
    ["for one command", ["NSLOTS=1 true"]],
    ["in a here-document", ["cat >/dev/null <<'END'", "NSLOTS=4", "END"]],
    ["in a function", ["few() {", "NSLOTS=1", "}"]],
    ["in a loop", ["for i in $NONE; do", "NSLOTS=1", "done"]],
  ])("%s", (_, lines) => {
    const { output } = convert(script("#$ -cwd -pe smp 2", ...lines, "echo $NSLOTS"), "slurm");
    expect(run(output).printed).toBe("2\n");
  });
});

test.each([
  ["#!/bin/sh", "/bin/bash", true],
  ["#!/usr/bin/env bash", "/bin/bash", false],
  ["#!/bin/bash -l", "/bin/sh", false],
])("%s under -S %s is noted: %s", (first, shell, isNoted) => {
  expect(convert(`${first}\n#$ -cwd -S ${shell}\ntrue\n`, "slurm").notes.includes("#! line")).toBe(isNoted);
});

describe("a file that exists", () => {
  test.each([
    ["#SBATCH -o res.csv", "gridengine", "Grid Engine adds to an output file that exists"],
    ["#$ -cwd -j y -o res.csv", "pbs", "PBS replaces an output file that exists"],
  ])("under %s is treated otherwise on %s, which is noted", (directive, to, note) => {
    expect(convert(script(directive, "true"), to).notes).toContain(note);
    expect(
      convert(script(directive.replace("res", to === "pbs" ? "$JOB_ID" : "%j"), "true"), to).notes,
    ).not.toContain(note);
  });

  test("is replaced for LSF's -oo, and added to for its -e", () => {
    const { output } = convert(script("#BSUB -oo out -e err", "true"), "slurm");
    expect(output).toMatch(/^exec 2>>"err"$/m);
    expect(output).not.toContain("open-mode");
  });
});

test("LSF's directory for each job is made, and has the output", () => {
  const { output } = convert(
    script("#BSUB -cwd runs/%J -o out", 'echo "${LS_EXECCWD#*/work/} ${PWD#*/work/}"'),
    "slurm",
  );
  expect(run(output).read("work/runs/7/out")).toBe("runs/7 runs/7\n");
});

test("a value keeps its commas", () => {
  expect(run(convert(script(`#BSUB -env "all, B='x,y'"`, 'echo "$B"'), "slurm").output).printed).toBe(
    "x,y\n",
  );
});

describe("under submit", () => {
  test("a script with no job name names its own output", async () => {
    const me = user();
    me.write("align.sh", script("#SBATCH -o %x.out", "echo $SLURM_JOB_NAME"));
    await me.run(["submit", "--file", "align.sh", "--wait"]);
    expect(me.read("align.sh.out")).toBe("align.sh\n");
  });

  test("--env wins over any value of the script's", async () => {
    const me = user();
    me.write("job.sh", script('#$ -cwd -v X="two words",Y="a b"', 'echo "$X, $Y"'));
    expect((await me.run(["submit", "--file", "job.sh", "--env", "X=flag", "--wait"])).stdout).toBe(
      "flag, a b\n",
    );
  });

  test("errors that HTCondor would drop stay out of the output", async () => {
    const me = user();
    me.write("work.sh", "echo 1,2; echo careful >&2");
    me.write("job.sub", "executable = /bin/sh\narguments = work.sh\noutput = res.csv\nqueue\n");
    await me.run(["submit", "--file", "job.sub", "--wait"]);
    expect([me.read("res.csv"), me.read("condor-1.err")]).toEqual(["1,2\n", "careful\n"]);
  });
});
