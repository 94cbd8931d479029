// What is expected here was seen on OpenPBS 23.06 and flux-core 0.88.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { scratch } from "../support/allot.js";
import { convert } from "./support.js";

const script = (header: string, body = "./run"): string => `#!/bin/bash\n${header}\n${body}\n`;

describe("to PBS", () => {
  test("one file for both streams is joined, or the errors would replace the output", () => {
    const { output } = convert(script("#SBATCH -o log -e log"), "pbs");
    expect(output).toContain("#PBS -o log\n#PBS -j oe\n");
    expect(output).not.toContain("#PBS -e");
  });

  test("an array gets no -r n, which qsub refuses", () => {
    const { output, notes } = convert(script("#SBATCH -a 1-2 --no-requeue"), "pbs");
    expect(output).not.toContain("#PBS -r");
    expect(notes).toContain("may be requeued");
    expect(convert(script("#SBATCH --no-requeue"), "pbs").output).toContain("#PBS -r n\n");
  });

  test("a bare name is left to -V, since qsub refuses one that is not set", () => {
    expect(convert(script("#SBATCH --export=ALL,A=1,B"), "pbs").output).toContain("#PBS -v A=1\n");
    expect(convert(script("#SBATCH --export=A=1,B"), "pbs").output).toContain("#PBS -v A=1,B\n");
  });

  test("a file that was added to is noted, since PBS replaces it", () => {
    expect(convert(script("#$ -cwd -j y -o log"), "pbs").notes).toContain("PBS replaces an output file");
    expect(convert(script("#SBATCH -o log"), "pbs").notes).toBe("");
  });

  test("a script that no shell starts is told that it starts at home", () => {
    const python = (line: string): string => `#!/usr/bin/python3\n#SBATCH -c 2\n${line}\n`;
    expect(convert(python("open('input')"), "pbs").notes).toContain("in your home directory");
    expect(convert(python("print(environ['SLURM_JOB_ID'])"), "pbs").notes).toBe("");
  });
});

describe("from PBS", () => {
  test.each([
    ["-j eo -o out", "#SBATCH --output=%x.e%j\n"],
    ["-j eo -o out -e err", "#SBATCH --output=err\n"],
    ["-k oed -j oe -o out", "#SBATCH --output=out\n"],
    ["-k e -j oe -o out", "#SBATCH --output=out\n"],
  ])("%s leaves one file where it was submitted", (options, line) => {
    const { output } = convert(script(`#PBS -N fit ${options}`), "slurm");
    expect(output).toContain(line);
    expect(output).not.toContain("--error");
  });

  test.each([
    ["-k oe", { "fit.o7": "out\n", "fit.e7": "err\n" }],
    ["-k oe -j oe -o log", { "fit.o7": "out\nerr\n" }],
    ["-j oe -o login1:log", { log: "out\nerr\n" }],
  ])("%s leaves its files at home", (options, files) => {
    const home = scratch();
    const { output } = convert(script(`#PBS -N fit ${options}`, "echo out; echo err >&2"), "slurm");
    const env = { PATH: process.env.PATH, HOME: home, SLURM_JOB_ID: "7", SLURM_JOB_NAME: "fit" };
    execFileSync("bash", ["-c", output], { cwd: scratch(), env });
    for (const [name, text] of Object.entries(files))
      expect(readFileSync(join(home, name), "utf8")).toBe(text);
  });
});

describe("to Flux", () => {
  test("the job's id is a number, in the body and in its file's name", () => {
    const bin = scratch();
    const flux = '#!/bin/sh\n[ "$*" = "job id ƒ4AVDR9S" ] && echo 121483821056\n';
    writeFileSync(join(bin, "flux"), flux, { mode: 0o755 });
    const { output } = convert(script("#SBATCH -o o.%j", "echo $((SLURM_JOB_ID % 1000))"), "flux");
    const env = { PATH: `${bin}:${process.env.PATH}`, FLUX_ENCLOSING_ID: "ƒ4AVDR9S" };
    expect(execFileSync("bash", ["-c", output], { env, encoding: "utf8" })).toBe("56\n");
    expect(output).toContain('--output="o.{{id.dec}}"\n');
  });

  test("a file that was added to still is", () => {
    const option = "# flux: --setopt=output.mode=append\n";
    expect(convert(script("#SBATCH -o log --open-mode=append"), "flux").output).toContain(option);
    expect(convert(script("#SBATCH -o log"), "flux").output).not.toContain(option);
  });
});

describe("from Flux", () => {
  test.each([
    ["-n1 --output=log -o output.mode=append", "--open-mode=append"],
    ["-N2 -n4 --output=o.{{size}}.{{nnodes}}.{{ntasks}}", "--output=o.2.2.2"],
    ["-n1 --output=o.{{node.name}}", "--output=o.%N"],
  ])("%s is %s", (options, option) => {
    expect(convert(script(`#flux: ${options}`), "slurm").output).toContain(`#SBATCH ${option}\n`);
  });

  test("a variable that Flux fills in is named, and not passed as it was typed", () => {
    const { output, notes } = convert(script("#flux: -n1 --env=A={{id}}"), "slurm");
    expect(output).not.toContain("{{id}}");
    expect(notes).toContain("--env=A={{id}}");
  });
});

test.each([
  [":ompthreads=2", 'export NCPUS="${SLURM_CPUS_PER_TASK:-2}"'],
  ["", 'export NCPUS="4"'],
])("NCPUS is a chunk's threads if it names them (%s), and else its CPUs", (threads, line) => {
  expect(
    convert(script(`#PBS -l select=1:ncpus=4:mpiprocs=2${threads}\necho $NCPUS`), "slurm").output,
  ).toContain(line);
});

test("a job that is waited for twice is named once", () => {
  expect(convert(script("#SBATCH --dependency=afterok:5:5"), "pbs").output).toMatch(/depend=afterok:5$/m);
});
