// How masks are read, and how they are written.

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { getJob, plan } from "../../src/index.js";
import { batch } from "../job/support.js";
import { take, uuid } from "../lease/support.js";
import { ALLOT, allot, exec, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { amdFiles, deviceFiles, driverFiles, intelFiles, nvidiaBox, RADEON, sliceUuid } from "./support.js";

const now = { wait: false };
const FOUR = [{}, {}, {}, {}];
const radeons = () => machine({ files: amdFiles(Array(4).fill(RADEON)) });
const arcs = () => machine({ files: intelFiles(["0000:00:02.0", "0000:03:00.0", "0000:07:00.0"]) });
const masksOf = (options) => plan(options).tasks.map(({ env }) => env.CUDA_VISIBLE_DEVICES);

test.each([
  [radeons, { ROCR_VISIBLE_DEVICES: "1,2,1,3" }, ["1", "2"]],
  [radeons, { ROCR_VISIBLE_DEVICES: "1,2x,3" }, ["1"]],
  [radeons, { ROCR_VISIBLE_DEVICES: "3, GPU-00000000000000A1" }, ["3", "1"]],
  [radeons, { HIP_VISIBLE_DEVICES: "1,2,1,3" }, ["1", "2", "3"]],
  [radeons, { HIP_VISIBLE_DEVICES: "1,9,3" }, ["1"]],
  [radeons, { HIP_VISIBLE_DEVICES: "0, 1" }, ["0"]],
  [radeons, { HIP_VISIBLE_DEVICES: "", CUDA_VISIBLE_DEVICES: "1" }, []],
  [radeons, { ROCR_VISIBLE_DEVICES: "2,3", GPU_DEVICE_ORDINAL: "2,3" }, ["2", "3"]],
  [radeons, { GPU_DEVICE_ORDINAL: "2" }, ["2"]],
  [arcs, { ZE_AFFINITY_MASK: "1,1,7,0" }, ["0", "1"]],
  [arcs, { ZE_AFFINITY_MASK: "default" }, ["0", "1"]],
  [arcs, { ZE_AFFINITY_MASK: "0.0,1", ZE_FLAT_DEVICE_HIERARCHY: "FLAT" }, ["1"]],
  [arcs, { ZE_ENABLE_PCI_ID_DEVICE_ORDER: "1" }, ["1", "2"]],
  [arcs, { ZE_ENABLE_PCI_ID_DEVICE_ORDER: "1", ZE_AFFINITY_MASK: "0,2" }, ["2"]],
])("a mask is read by its own runtime's rules: %#", (box, mask, gpuIds) => {
  expect(getJob({ env: { ...box(), ...mask } }).gpuIds, JSON.stringify(mask)).toEqual(gpuIds);
});

describe("a lease names its cards", () => {
  test.each([
    ["by UUID", {}, undefined, uuid(2)],
    ["by index where asked", {}, "index", "2"],
    ["by index where the variable asks", { ALLOT_GPU_NAMES: "index" }, undefined, "2"],
    ["as the option says, over the variable", { ALLOT_GPU_NAMES: "index" }, "uuid", uuid(2)],
    ["by index under a mask of indices", { CUDA_VISIBLE_DEVICES: "3,2" }, undefined, "2"],
    ["by UUID under one, where asked", { CUDA_VISIBLE_DEVICES: "3,2" }, "uuid", uuid(2)],
    ["by index under a mask of UUIDs, where asked", { CUDA_VISIBLE_DEVICES: uuid(2) }, "index", "2"],
    ["by index in a job whose mask has indices", batch({ gpus: 4 }), undefined, "2"],
  ])("%s", async (_, variables, gpuNames, id) => {
    const held = await take({ ...nvidiaBox(FOUR), ...variables }, { gpuIds: ["2"], gpuNames, ...now });
    expect(held).toMatchObject({ gpuIds: [id], warnings: [] });
    expect(held.env).toMatchObject({ CUDA_VISIBLE_DEVICES: id, CUDA_DEVICE_ORDER: "PCI_BUS_ID" });
  });

  test("by their place among those that a container can open", async () => {
    const { "/dev/nvidia0": _, "/dev/nvidia2": __, ...opened } = deviceFiles(FOUR);
    const env = nvidiaBox(FOUR, { ...driverFiles(FOUR), ...opened });
    expect((await take(env, { gpuIds: [uuid(3)], gpuNames: "index", ...now })).gpuIds).toEqual(["1"]);
  });

  test.each([
    [[{ lost: true }, {}], uuid(1), "a card has failed"],
    [[{ mig: [] }, {}], uuid(1), "a card is in MIG mode"],
    [[{ mig: ["1g.10gb"] }], sliceUuid(0, 0), "a MIG slice has none"],
  ])("by UUID where an index could name another, and says so: %j", async (cards, id, reason) => {
    const held = await take(nvidiaBox(cards), { gpuNames: "index", ...now });
    expect(held.gpuIds).toEqual([id]);
    expect(held.warnings.at(-1)).toContain(`cannot be named by index: ${reason}`);
  });

  test("on AMD by UUID only where asked, and where each has its own", async () => {
    const own = await take(radeons(), { gpuNames: "uuid", ...now });
    expect(own.env).toMatchObject({ ROCR_VISIBLE_DEVICES: "GPU-00000000000000a0", HIP_VISIBLE_DEVICES: "0" });
    const partitions = machine({ files: amdFiles(Array(2).fill({ ...RADEON, id: 7 })) });
    const shared = await take(partitions, { gpuNames: "uuid", ...now });
    expect(shared).toMatchObject({ gpuIds: ["0"], warnings: [expect.stringContaining("partitions")] });
  });

  test("in no other way", async () => {
    const env = nvidiaBox(FOUR);
    await expect(take(env, { gpuNames: "pci" })).rejects.toThrow('gpuNames cannot be "pci"');
    expect(() => plan({ env: { ...env, ALLOT_GPU_NAMES: "x" } })).toThrow('ALLOT_GPU_NAMES cannot be "x"');
  });
});

describe("a plan", () => {
  test("keeps the job's form, or writes the one that is asked for", () => {
    const env = { ...nvidiaBox(FOUR), ...batch({ gpus: 2 }), CUDA_VISIBLE_DEVICES: `${uuid(3)},${uuid(1)}` };
    expect(masksOf({ env, tasks: 2 })).toEqual([uuid(3), uuid(1)]);
    const [task] = plan({ env, tasks: 2, gpuNames: "index" }).tasks;
    expect(task).toMatchObject({
      gpuIds: ["3"],
      env: { CUDA_VISIBLE_DEVICES: "3", CUDA_DEVICE_ORDER: "PCI_BUS_ID" },
    });
  });

  test("that hands out no card rewrites the caller's mask only where asked", () => {
    const env = { ...nvidiaBox(FOUR), CUDA_VISIBLE_DEVICES: uuid(3) };
    expect([masksOf({ env }), masksOf({ env, gpuNames: "index" })]).toEqual([[undefined], ["3"]]);
  });

  test("fixes the order of its own indices where cards differ, and never of the caller's", () => {
    const env = nvidiaBox([{ name: "Tesla T4" }, {}]);
    const orderIn = (more) =>
      plan({ env: { ...env, ...more }, tasks: "gpu" }).tasks[0]?.env.CUDA_DEVICE_ORDER;
    expect([orderIn({}), orderIn({ CUDA_VISIBLE_DEVICES: "1,0" })]).toEqual(["PCI_BUS_ID", undefined]);
  });

  test("shows no task a MIG slice beside its whole card, or warns", () => {
    const env = nvidiaBox([{ mig: ["2g.20gb", "1g.10gb"] }, {}]);
    const { tasks, warnings } = plan({ env, framework: "torch" });
    expect(tasks.map(({ env }) => [env.LOCAL_RANK, env.CUDA_VISIBLE_DEVICES])).toEqual(
      [sliceUuid(0, 0), sliceUuid(0, 1), uuid(1)].map((id) => ["0", id]),
    );
    expect(warnings).toEqual([]);
    expect(plan({ env, gpus: "all" }).warnings).toEqual([expect.stringContaining("lists no whole card")]);
  });

  test("on AMD gives Ray its HIP mask, but none to a launcher that may narrow ROCr's", async () => {
    const env = { ...radeons(), HIP_VISIBLE_DEVICES: "2,3" };
    const masks = { ROCR_VISIBLE_DEVICES: "2,3", HIP_VISIBLE_DEVICES: "0,1" };
    expect(plan({ env, gpus: 2 }).tasks[0]?.env).toMatchObject(masks);
    const held = await take(env, { gpus: 2, ...now });
    expect(held.env).toMatchObject(masks);
    expect(getJob({ env: held.env })).toMatchObject({ gpuIds: ["2", "3"], warnings: [] });
    const { launcher } = plan({ env, gpus: 2, command: ["mpirun", "-n", "2", "a.out"] });
    expect(launcher?.env).toMatchObject({ ...masks, HIP_VISIBLE_DEVICES: null });
  });
});

test("run, env, reserve and submit take --gpu-names", async () => {
  const env = { ...nvidiaBox(FOUR), HOME: scratch() };
  const script = `set -e
"$0" run --gpus 2 --gpu-names index -- printenv CUDA_VISIBLE_DEVICES
(eval "$("$0" env --gpus 1 --gpu-names uuid)"; echo "$CUDA_VISIBLE_DEVICES")
(eval "$("$0" reserve --gpu-ids 3 --time 1h --gpu-names index)"; echo "$CUDA_VISIBLE_DEVICES")
"$0" submit --to local --gpus 3 --gpu-names index --output out --wait -- printenv CUDA_VISIBLE_DEVICES >/dev/null`;
  const { stdout, stderr } = await exec("sh", ["-c", script, ALLOT], { env });
  expect(stdout, stderr).toBe(`0,1\n${uuid(0)}\n3\n`);
  expect(readFileSync(join(env.HOME, "out"), "utf8")).toBe("0,1,2\n");
  const sent = await allot(["submit", "--to", "slurm", "--gpu-names", "index", "--dry-run", "--", "true"], {
    env,
  });
  expect(sent.stdout).toContain("run --gpu-names index --");
});
