import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allot, allotJson, scratch } from "../support/allot.js";

const OLD = "#!/bin/bash\n#$ -pe smp 4 -l h_vmem=2G,gpu=1 -l h_rt=1:00:00\n#$ -cwd -p -5\n./run\n";
const run = (line, options?) => allot(line.split(" "), options);

test("with no scheduler it gives the shape", async () => {
  expect((await allotJson(["request", "--file", "-"], { input: OLD })).shape).toEqual({
    nodes: 1,
    tasks: 1,
    cpusPerTask: 4,
    gpusPerNode: 4,
    memoryBytesPerNode: 8 * 1024 ** 3,
    timeSeconds: 3600,
    partition: null,
  });
  expect((await run("request --nodes 2 --memory 1.5G")).stdout).toMatch(
    /^Nodes +2\n.*Memory per node +1.5 GiB/s,
  );
});

test("converts a script, with flags over the file and notes on stderr", async () => {
  const { stdout, stderr } = await run("request --file - --to slurm --nodes 2 --memory 1G", { input: OLD });
  expect(stdout.replaceAll("\n#SBATCH", "")).toBe(
    "#!/bin/bash --nodes=2 --cpus-per-task=4 --gres=gpu:4 --mem=1G --time=01:00:00\n\n./run\n",
  );
  expect(stderr).toContain("left out: the priority (-p -5)");
});

test("says when a flag displaces what the file asked for", async () => {
  const { notes } = await allotJson(["request", "--file", "-", "--nodes", "2"], { input: "gpus: 2\n" });
  expect(notes).toEqual(["the file's gpus 2 conflicts with the flags, and is dropped"]);
});

test("a profile gives the scheduler and defaults", async () => {
  const config = scratch();
  mkdirSync(join(config, "allot"));
  writeFileSync(
    join(config, "allot/profile.toml"),
    'scheduler = "slurm"\n[defaults]\ncpus = 4\naccount = "lab"\n',
  );
  const { stdout } = await run("request --name 007 --format args --extra slurm:hold --extra comment=a=b", {
    env: { XDG_CONFIG_HOME: config },
  });
  expect(stdout).toBe("--job-name=007 --nodes=1 --cpus-per-task=4 --account=lab --comment=a=b --hold\n");
});

test("plain arguments have no quotes, which a command substitution would keep", async () => {
  expect((await run("request --to pbs --gpus 1 --time 1h --format args")).stdout).toBe(
    "-l select=1:ncpus=1:mpiprocs=1:ompthreads=1:ngpus=1 -l walltime=01:00:00\n",
  );
});

test("its own JSON and TOML are request files", async () => {
  for (const form of ["--json", "--format toml"]) {
    const { stdout } = await run(`request --gpus 2 --time 2h ${form}`);
    expect((await allotJson(["request", "--file", "-"], { input: stdout })).request).toEqual({
      gpus: 2,
      time: "2h",
    });
  }
});

test.each([
  ["request --cpus 4 --nodes 2", 2, /--cpus 4 .*\n.*--cpus-per-task, or --cpus-per-node/],
  ["request --memory 16", 2, /--memory "16" has no unit/],
  ["request --format script", 2, /needs a scheduler/],
  ["request --file missing.sh", 2, /missing.sh does not exist/],
  ["request --to flux --memory 1G", 1, /does not schedule memory/],
  ["check", 2, /needs a file/],
])("%s fails", async (line, status, message) => {
  expect(await run(line)).toMatchObject({ status, stdout: "", stderr: expect.stringMatching(message) });
});

test("check exits 1 on a finding, and names its line", async () => {
  const input = "#!/bin/sh\n#SBATCH --mem=1.5G\n";
  expect(await run("check -", { input })).toMatchObject({
    status: 1,
    stdout: 'standard input:2: the size "1.5G" would be refused; write 1536M\n',
  });
  expect(JSON.parse((await run("check - --json", { input })).stdout)).toMatchObject({
    scheduler: "slurm",
    findings: [{ line: 2 }],
  });
  expect(await run("check -", { input: OLD })).toMatchObject({ status: 0, stdout: "" });
});

test.each([
  ["--gpu-type a100", "{}", 1],
  ["--gpu-type a100 --nodes 2", "{}", 1],
  ["--gpu-type a100", "gpus: 2", 2],
  ["--gpu-type a100 --gpus 0", "{}", 0],
  ["--cpus 2", "gpu_type: a100", 0],
])("%s over %j asks for %i GPUs on each node", async (flags, input, gpus) => {
  const { shape } = await allotJson(["request", "--file", "-", ...flags.split(" ")], { input });
  expect(shape.gpusPerNode).toBe(gpus);
});

test("--tasks gpu is a task for each GPU, whatever gave the count", async () => {
  const input = "nodes: 2\ntasks: 2\ngpus_per_node: 4\n";
  const { shape } = await allotJson(["request", "--file", "-", "--tasks", "gpu"], { input });
  expect(shape).toMatchObject({ nodes: 2, tasks: 8, gpusPerNode: 4 });
  expect((await run("request --tasks gpu")).stderr).toContain("--tasks gpu needs GPUs");
  expect((await run("request --gpus 2 --tasks gpu --tasks-per-node 3")).stderr).toContain(
    "2 on each node, not 3",
  );
});
