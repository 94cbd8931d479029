import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import { detect } from "../../src/job/job.js";
import { eligible } from "../../src/lease/eligible.js";
import { leaseStatus } from "../../src/lease/status.js";
import { machine } from "../support/machine.js";
import { BUSY, box, indices, queue, runs, smi, take, uuid } from "./support.js";

const now = { wait: false };
const SLICES = ["MIG-aaaaaaaa-1", "MIG-bbbbbbbb-2"];

describe("which cards a request could be given", () => {
  function mixed(variables = {}) {
    const found = detect(openHost({ ...box(), ...variables }), true);
    const models = ["NVIDIA A100-SXM4-80GB", "NVIDIA A10", "NVIDIA GeForce RTX 4090", "NVIDIA L40S"];
    for (const card of found.survey.cards) card.model = models[card.index];
    found.survey.cards[1].memoryBytes = 24 * 2 ** 30;
    return (request) => indices(eligible({ gpus: "all", ...request }, found).map(({ id }) => id));
  }

  test("by model, id and size", () => {
    const pick = mixed();
    expect(
      ["a100", "A10", "rtx4090", "RTX 4090", "a100_80gb", "l40s"].map((gpuType) => pick({ gpuType })),
    ).toEqual([[0], [1], [2], [2], [0], [3]]);
    expect(pick({ gpuIds: ["3", uuid(1).slice(0, 10), "3"] })).toEqual([3, 1]);
    expect(pick({ gpuMemory: "30G" })).toEqual([0, 2, 3]);
  });

  test("an index means the same card under any mask", () => {
    const pick = mixed({ CUDA_VISIBLE_DEVICES: `${uuid(3)},${uuid(2)}` });
    expect(pick({ gpuIds: ["2"] })).toEqual([2]);
    expect(() => pick({ gpuIds: ["0"] })).toThrow('"0" names no GPU that this process may use');
  });

  test.each([
    [{ gpus: 5 }, "5 GPUs cannot be leased: this process may use 4"],
    [{ gpuType: "l4" }, 'none of type "l4"'],
    [{ gpuType: "" }, 'none of type ""'],
    [{ gpus: 2, gpuIds: ["1"] }, "may use 1 among 1"],
    [{ gpuMemory: "81G" }, "none with 81 GiB"],
    [{ gpuMemory: "10" }, "has no unit"],
    [{ gpuMemory: "0G" }, "cannot be empty"],
  ])("%o can never be met", (request, message) => {
    expect(() => mixed()(request)).toThrow(message);
  });
});

test("cards on one NUMA node are preferred, and the fuller node first", async () => {
  const files = Object.fromEntries(
    [0, 1, 2, 3, 4, 5].map((n) => [
      `/sys/bus/pci/devices/0000:${(0x10 + n * 8).toString(16)}:00.0/numa_node`,
      `${n % 2}\n`,
    ]),
  );
  const env = box(6, { files });
  await take(env, { gpuIds: ["1"] });
  expect((await take(env, { gpus: 2 })).cards).toEqual([3, 5]);
  expect((await take(env, { gpus: 3 })).cards).toEqual([0, 2, 4]);
});

test("MIG slices are leased one by one, and never with their whole card", async () => {
  const env = box(1, { nvidia: { count: 1, mig: SLICES } });
  expect((await take(env, { gpuIds: ["0:1"] })).gpuIds).toEqual([SLICES[1]]);
  // Without nvidia-smi the card seems whole.
  await expect(take({ ...env, PATH: "" }, now)).rejects.toMatchObject(BUSY);
  expect((await take(env, { gpuType: "3g.40gb" })).env.CUDA_VISIBLE_DEVICES).toBe(SLICES[0]);
  await expect(take(env, now)).rejects.toMatchObject(BUSY);
});

describe("a card that is in use without a lease", () => {
  test("is passed over, shown, and granted once it is idle", async () => {
    const env = box(2);
    runs(env, [[0]]);
    expect((await take(env)).cards).toEqual([1]);
    expect((await leaseStatus(env)).gpus[0]).toMatchObject({
      state: "busy",
      strangers: [{ pid: 4000, name: "python" }],
    });
    const next = await queue(env);
    expect(next.said[0]).toContain("GPU 0: in use without a lease (pid 4000 python)");
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
    runs(env, []);
    expect((await next.granted).cards).toEqual([0]);
  });

  test("is not one whose processes are a holder's, or known to be harmless", async () => {
    const env = { ...box(2), ALLOT_IGNORE_PROCESSES: "viewer" };
    const outer = await take(env, { gpuMemory: "10G" });
    runs(env, [[0], [1, "nvidia-cuda-mps-server"], [1, "/opt/viewer"]]);
    expect((await take(env, { gpuMemory: "10G", ...now })).cards).toEqual([0]);
    expect((await take(outer.env, now)).cards).toEqual([0]);
    expect((await take(env, now)).cards).toEqual([1]);
  });

  test("is known by its memory in a container, where the driver hides others' processes", async () => {
    const env = box(2);
    writeFileSync(join(env.ALLOT_SYSROOT, "used"), `${uuid(0)}, 9000\n${uuid(1)}, 400\n`);
    mkdirSync(join(env.ALLOT_SYSROOT, "proc/self/ns"));
    symlinkSync("pid:[4026532999]", join(env.ALLOT_SYSROOT, "proc/self/ns/pid"));
    expect((await take(env)).cards).toEqual([1]);
  });

  test("is a MIG slice where the process names it, and else all of that card's", async () => {
    const files = { "/proc/4000/environ": `A=1\0CUDA_VISIBLE_DEVICES=${SLICES[0]}\0` };
    const env = box(1, { nvidia: { count: 1, mig: SLICES }, files });
    runs(env, [[0], [0]]);
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
    runs(env, [[0]]);
    expect((await take(env, now)).gpuIds).toEqual([SLICES[1]]);
  });

  test("is found on AMD, whose cards are shown by ROCr's variable alone", async () => {
    const KFD = "/sys/class/kfd/kfd";
    const files = {
      "/dev/kfd": "",
      [`${KFD}/proc/77/vram_100`]: "4096\n",
      [`${KFD}/proc/77/vram_101`]: "0\n",
    };
    for (const n of [0, 1]) {
      files[`${KFD}/topology/nodes/${n}/properties`] = `simd_count 440\ndrm_render_minor ${128 + n}\n`;
      files[`${KFD}/topology/nodes/${n}/gpu_id`] = `${100 + n}\n`;
      files[`/dev/dri/renderD${128 + n}`] = "";
    }
    const { env } = await take({ ...machine({ files }), HIP_VISIBLE_DEVICES: "0,1" });
    expect([env.ROCR_VISIBLE_DEVICES, env.HIP_VISIBLE_DEVICES]).toEqual(["1", "0"]);
  });
});

test.each([
  ["hangs", "exec sleep 20", "did not answer within 0.2 s"],
  ["fails", "echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18", "status 18"],
])("where nvidia-smi %s, leases still exclude each other, with a warning", async (_, script, reason) => {
  const env = { ...box(2), ALLOT_PROBE_SECONDS: "0.2" };
  smi(env, script);
  const first = await take(env, now);
  expect(first.warnings.at(-1)).toMatch(new RegExp(`in use without a lease.*${reason}`));
  const share = await take(env, { gpuMemory: "1G" });
  expect([first.cards, share.cards]).toEqual([[0], [1]]);
  expect(share.warnings.at(-1)).toContain("leased whole");
  await expect(take(env, { gpuMemory: "1G", ...now })).rejects.toMatchObject(BUSY);
});
