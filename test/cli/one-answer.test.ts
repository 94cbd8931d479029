// Commands that share a question must give one answer to it.
import { expect, test } from "vitest";
import { allot } from "../support/allot.js";
import { machine } from "../support/machine.js";

test.each([
  ["A100-80GB", true],
  ["nvidia a100", true],
  ["a100sxm4", true],
  ["a10", false],
  ["A100-40GB", false],
])("fit and run agree on whether %s names an A100-SXM4-80GB", async (type, named) => {
  const env = machine({ gpus: 1 });
  const fit = await allot(["fit", "--to", "local", "--gpu-type", type], { env });
  const run = await allot(["run", "--gpu-type", type, "true"], { env });
  expect([fit.status === 0, run.status === 0]).toEqual([named, named]);
});

test.each([
  ["deepspeed x", true],
  ["mpirun.openmpi x", true],
  ["uv run torchrun x", true],
  ["pbsdsh x", true],
  ["python x", false],
])("request and plan agree on whether %s starts its own workers", async (line, own) => {
  const [env, command] = [machine(), line.split(" ")];
  const request = await allot(["request", "--to", "slurm", "--tasks", "4", "--", ...command], { env });
  const plan = await allot(["plan", "--json", "--tasks", "4", "--", ...command], { env });
  expect([
    !request.stderr.includes("not started for each"),
    JSON.parse(plan.stdout).launcher !== null,
  ]).toEqual([own, own]);
});
