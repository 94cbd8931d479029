import { describe, expect, test } from "vitest";
import { Resources } from "../../src/request/resources.js";
import { render, renderFor } from "../../src/schedulers/render.js";
import { scratch } from "../support/allot.js";
import { site, write } from "./support.js";

const JOB = {
  nodes: 2,
  tasks: 8,
  cpusPerTask: 4,
  gpusPerNode: 2,
  memory: "64G",
  time: "26h",
  partition: "gpu",
};
const TASKS = "ALLOT_TASKS=8,ALLOT_CPUS_PER_TASK=4";
const SCHEDULERS = ["slurm", "gridengine", "pbs", "lsf", "flux", "htcondor", "kubernetes"];

test.each([
  [
    "slurm",
    {},
    "--nodes=2 --ntasks=8 --ntasks-per-node=4 --cpus-per-task=4 --gres=gpu:2 --mem=64G --time=1-02:00:00 --partition=gpu",
  ],
  [
    "gridengine",
    { multiNodePe: "mpi{slots}" },
    `-pe mpi16 32 -l gpu=0.125 -l h_vmem=4G -l h_rt=26:00:00 -q gpu -v ${TASKS},ALLOT_NODES=2`,
  ],
  [
    "pbs",
    {},
    "-l select=2:ncpus=16:mpiprocs=4:ompthreads=4:mem=64gb:ngpus=2 -l place=scatter -l walltime=26:00:00 -q gpu",
  ],
  [
    "pbs",
    { dialect: "torque" },
    `-l nodes=2:ppn=16:gpus=2 -l pmem=4gb -l walltime=26:00:00 -q gpu -v ${TASKS}`,
  ],
  [
    "lsf",
    {},
    "-n 32 -R span[ptile=16] -R rusage[mem=64GB/host] -gpu num=2/host:j_exclusive=yes -W 26:00 -q gpu -env all, ALLOT_TASKS=8, ALLOT_CPUS_PER_TASK=4",
  ],
])("the arguments for %s %j", (to, dialect, line) => {
  expect(write(JOB, to, {}, { [to]: dialect }).args.join(" ")).toBe(line);
});

test("Flux gets one slot for each node, and refuses memory", () => {
  expect(write({ ...JOB, memory: null, signal: "USR1@90s" }, "flux").args.join(" ")).toBe(
    "--nodes=2 --nslots=2 --cores-per-slot=16 --gpus-per-slot=2 --time-limit=26h --queue=gpu --signal=USR1@90s --env=ALLOT_TASKS=8 --env=ALLOT_CPUS_PER_TASK=4",
  );
  expect(() => write(JOB, "flux")).toThrow(/does not schedule memory/);
});

describe.each(SCHEDULERS)("%s", (to) => {
  const base = { nodes: 1, gpusPerNode: 1, time: "1h", image: "base" };
  test.each(
    Object.entries({
      nodes: 2,
      tasks: 2,
      cpusPerTask: 2,
      cpusPerNode: 2,
      gpusPerNode: 2,
      gpuType: "a100",
      memory: "1G",
      memoryPerCpu: "1G",
      time: "2h",
      name: "a",
      partition: "b",
      account: "c",
      qos: "d",
      constraint: "e",
      exclusive: true,
      signal: "USR1@1m",
      image: "f",
    }),
  )("%s is rendered, noted or refused, and never dropped", (field, value) => {
    if (to === "flux" && field.startsWith("memory"))
      return void expect(() => write({ [field]: value }, to)).toThrow(/memory/);
    const [without, { output, notes }] = [write(base, to), write({ ...base, [field]: value }, to)];
    const isQuantity = typeof value === "number" || /^(memory|time)/.test(field);
    if (isQuantity || !notes.some((note) => note.startsWith(`${field} `)))
      expect(output).not.toBe(without.output);
  });
});

test.each([
  [{ cpus: 3, gpus: 1 }, "gridengine", {}, /does not divide exactly/],
  [{ nodes: 2, gpusPerNode: 1 }, "gridengine", { gridengine: { gpuPerSlot: false } }, /first node only/],
  [{ gpus: 1, gpuType: "a100:8,gpu" }, "slurm", {}, /cannot take gpuType/],
  [{ extraArgs: { N: 4 } }, "slurm", {}, /already sets/],
  [{ extraArgs: { gres: "gpu:4" } }, "slurm", {}, /would not be counted/],
  [{ time: "1h", extraArgs: { l: "a=1,h_rt=5" } }, "gridengine", {}, /already sets/],
  [{ extraArgs: { Request_CPUs: 4 } }, "htcondor", {}, /already sets/],
  [{ extraArgs: { log: "a\\" } }, "htcondor", {}, /swallow the next line/],
  [{ image: "x", extraArgs: { namspace: "a" } }, "kubernetes", {}, /no key "namspace"/],
  [{}, "kubernetes", {}, /needs an image/],
  [{ nodes: 2 }, "local", {}, /one node/],
])("%j is refused for %s", (request, to, changes, message) => {
  expect(() => write(request, to, {}, changes)).toThrow(message);
});

test("rounding goes up, and never to Slurm's zero", () => {
  const { args, notes } = write({ memory: "1B", time: "1s" }, "slurm");
  expect(args).toEqual(["--nodes=1", "--mem=1M", "--time=00:01:00"]);
  expect(notes).toEqual(["memory 1B is rounded up to 1M", "time 1s is rounded up to 1m"]);
});

test("extras go to their own scheduler, and the others' are noted", () => {
  const request = {
    extraArgs: {
      slurm: { "mail-type": "END", hold: true, nice: false },
      gridengine: { m: "e", h_stack: "8M" },
    },
  };
  expect(write(request, "slurm").args.slice(1)).toEqual(["--mail-type=END", "--hold"]);
  expect(write(request, "gridengine").args).toEqual(["-l", "h_stack=8M", "-m", "e"]);
  expect(write(request, "slurm").notes).toEqual([
    `these options are Grid Engine's own, and are left out: m "e", h_stack "8M"`,
  ]);
});

test("what no directive can hold is still fine as an argument", () => {
  const request = { extraArgs: { o: "a#b" } };
  expect(write(request, "gridengine", { format: "args" }).args).toEqual(["-o", "a#b"]);
  expect(() => write(request, "gridengine")).toThrow(/directive cannot hold/);
});

test("set-up lines come before the command, in a login shell", () => {
  expect(write({}, "slurm", { command: ["a", "b c"] }, { setup: ["module load x"] }).output).toBe(
    "#!/bin/bash -l\n#SBATCH --nodes=1\n\nmodule load x\nexec a 'b c'\n",
  );
});

test("several nodes are an Indexed Job and a Service, with names that fit", () => {
  const request = Resources.from({ ...JOB, nodes: 11, tasks: 22, name: `9_${"a".repeat(80)}`, image: "x" });
  const [service, job] = renderFor(request, "kubernetes", site()).objects;
  const { name } = job.metadata;
  expect(`${name}-10`).toMatch(/^[a-z][a-z\d-]{62}$/);
  expect(service).toMatchObject({ kind: "Service", metadata: { name }, spec: { clusterIP: "None" } });
  expect(job.spec).toMatchObject({
    completionMode: "Indexed",
    completions: 11,
    template: { spec: { subdomain: name } },
  });
  expect(
    Object.fromEntries(job.spec.template.spec.containers[0].env.map(({ name, value }) => [name, value])),
  ).toEqual({
    ALLOT_JOB_NAME: name,
    ALLOT_NODES: "11",
    ALLOT_TASKS: "22",
    ALLOT_CPUS_PER_TASK: "4",
    ALLOT_SUBDOMAIN: name,
  });
});

test("render takes a function of a task's arguments, and needs a scheduler", () => {
  const nowhere = { env: { ALLOT_SYSROOT: scratch() }, cwd: scratch() };
  expect(render((n) => ({ cpus: n }), { ...nowhere, to: "slurm", taskArgs: 3 }).args).toContain(
    "--cpus-per-task=3",
  );
  expect(() => render({}, nowhere)).toThrow(/needs a scheduler/);
});
