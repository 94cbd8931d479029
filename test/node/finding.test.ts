// Machines whose cards do not show in the usual way.

import { existsSync, mkdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import { record } from "../../src/host/snapshot.js";
import { getJob, getNode, plan } from "../../src/index.js";
import { detect } from "../../src/job/job.js";
import { saveSnapshot } from "../../src/job/snapshot.js";
import { batch } from "../job/support.js";
import { BUSY, smi, take, uuid } from "../lease/support.js";
import { scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";
import {
  amdFiles,
  deviceFiles,
  driverFiles,
  intelFiles,
  KFD,
  nvidiaBox,
  RADEON,
  RYZEN_CHIP,
} from "./support.js";

const now = { wait: false };
const TWO = [{}, {}];
const wasAsked = (env): boolean => existsSync(join(env.ALLOT_SYSROOT, "calls"));
const tool = (env): string => join(env.ALLOT_SYSROOT, "bin/nvidia-smi");

/** The job, which a snapshot must give too. */
function jobOf(env) {
  const job = getJob({ env });
  const snapshot = scratch();
  saveSnapshot(snapshot, env);
  expect(getJob({ env: { ALLOT_SYSROOT: snapshot } })).toEqual(job);
  return job;
}

describe("with the driver's files but no device files", () => {
  const booted = () => nvidiaBox(TWO, { ...driverFiles(TWO), "/usr/bin/nvidia-modprobe": "" });

  test("a host that has just booted has its cards", async () => {
    const env = booted();
    expect(jobOf(env)).toMatchObject({ gpus: 2, warnings: [] });
    expect((await take(env, { gpus: 2, ...now })).cards).toEqual([0, 1]);
  });

  test("the files that a failing nvidia-smi made are enough, and without them the count is unknown", () => {
    const env = booted();
    smi(env, "exit 9");
    expect(jobOf(env)).toMatchObject({
      gpus: null,
      warnings: [expect.stringMatching(/not made yet.*status 9/)],
    });
    smi(env, 'mkdir "$ALLOT_SYSROOT/dev"; cd "$ALLOT_SYSROOT/dev"; touch nvidiactl nvidia0 nvidia1; exit 9');
    expect(getJob({ env }).gpus).toBe(2);
  });

  test("a host whose boot made only the first card's has them all", () => {
    const made = { "/dev/nvidiactl": "", "/dev/nvidia0": "", "/usr/bin/nvidia-modprobe": "" };
    expect(jobOf(nvidiaBox(TWO, { ...driverFiles(TWO), ...made })).gpus).toBe(2);
  });

  test("a card whose file is denied is not asked about, in a snapshot either", () => {
    const env = nvidiaBox(TWO, { ...driverFiles(TWO), ...deviceFiles(TWO), "/usr/bin/nvidia-modprobe": "" });
    const machineHost = openHost(env);
    const reachable = (path: string): boolean => path !== "/dev/nvidia0" && machineHost.reachable(path);
    const { host, recording } = record({ ...machineHost, reachable });
    expect([detect(host).job.gpus, wasAsked(env)]).toEqual([1, false]);
    expect(recording.entries).toContain("/dev/nvidia0");

    const snapshot = scratch();
    saveSnapshot(snapshot, env);
    rmSync(join(snapshot, "dev/nvidia0"));
    mkdirSync(join(snapshot, "dev/nvidia0"));
    expect(getJob({ env: { ALLOT_SYSROOT: snapshot } }).gpuUuids).toEqual([uuid(1)]);
  });

  test.each([{}, { "/usr/bin/nvidia-modprobe": "", "/.dockerenv": "" }])(
    "a container that was given no card has none, and starts no program: %j",
    (image) => {
      const env = nvidiaBox(TWO, { ...driverFiles(TWO), ...image });
      expect([getJob({ env }).gpus, wasAsked(env)]).toEqual([0, false]);
    },
  );
});

test.each([
  ["AMD's, on a host with NVIDIA's", { ...driverFiles(TWO), ...amdFiles([RADEON]) }, "amd"],
  ["a Ryzen's, on a host with NVIDIA's", { ...driverFiles(TWO), ...amdFiles([RYZEN_CHIP]) }, "amd"],
  ["Intel's, on a host with NVIDIA's", { ...driverFiles(TWO), ...intelFiles(["0000:03:00.0"]) }, "intel"],
  ["Intel's, beside a Ryzen's", { ...amdFiles([RYZEN_CHIP]), ...intelFiles(["0000:03:00.0"]) }, "intel"],
])("a job has the card that it can open: %s", (_, files, gpuVendor) => {
  expect(jobOf(machine({ files }))).toMatchObject({ gpus: 1, gpuVendor, warnings: [] });
});

test("AMD cards that a device cgroup denies are installed, and are no cause for a warning", () => {
  // A directory in the file's place fails a read even for root.
  const files = { ...amdFiles([RADEON]), [`${KFD}/topology/nodes/2/properties/denied`]: "" };
  const env = machine({ files });
  expect(jobOf(env)).toMatchObject({ gpus: 1, gpuIds: ["0"], warnings: [] });
  expect(getNode({ env }).cards.map(({ reachable }) => reachable)).toEqual([true, false]);
});

describe("a Jetson", () => {
  const ORIN = {
    name: "Orin (nvgpu)",
    uuid: "1f2e3d4c-aaaa-5bbb-8ccc-000000000001",
    "pci.bus_id": "[N/A]",
    "memory.total": "[N/A]",
    compute_mode: "[N/A]",
  };

  test.each(["/dev/nvgpu/igpu0/ctrl", "/dev/nvidiactl"])(
    "with JetPack 6 and %s has one GPU",
    async (device) => {
      const env = nvidiaBox([ORIN], { [device]: "" });
      expect(jobOf(env).gpus).toBe(1);
      expect(getNode({ env }).cards).toMatchObject([{ model: "Orin (nvgpu)", pciAddress: null }]);
      expect((await take(env, now)).env.CUDA_VISIBLE_DEVICES).toBe("0");
      await expect(take(env, now)).rejects.toMatchObject(BUSY);
    },
  );

  test.each(["/dev/nvgpu/igpu0/ctrl", "/dev/nvhost-ctrl-gpu"])("with only %s has one too", (device) => {
    const env = nvidiaBox([], { [device]: "" });
    expect([getJob({ env }).gpus, wasAsked(env)]).toEqual([1, false]);
  });
});

describe("under WSL", () => {
  test("nvidia-smi is found off the PATH", async () => {
    const env = nvidiaBox([{}], { "/dev/dxg": "", "/usr/lib/wsl/lib/nvidia-smi": "" });
    renameSync(tool(env), join(env.ALLOT_SYSROOT, "usr/lib/wsl/lib/nvidia-smi"));
    expect(jobOf(env)).toMatchObject({ gpus: 1, warnings: [] });
    expect(await take(env, now)).toMatchObject({ cards: [0], warnings: [] });
  });

  test("a container has the card, ROCm's cards are unknown, and otherwise there is none", () => {
    expect(jobOf(nvidiaBox([{}], { "/dev/dxg": "", "/usr/bin/nvidia-smi": "" })).gpus).toBe(1);
    const rocm = jobOf(machine({ files: { "/dev/dxg": "", "/opt/rocm/lib/any": "" } }));
    expect(rocm).toMatchObject({ gpus: null, warnings: [expect.stringContaining("WSL lists no AMD cards")] });
    expect(jobOf(machine({ files: { "/dev/dxg": "" } })).gpus).toBe(0);
  });
});

test("a GB10, whose memory is the machine's, is counted and leased whole", async () => {
  const env = nvidiaBox([{ name: "NVIDIA GB10", "memory.total": "[N/A]", "memory.used": "[N/A]" }]);
  expect(getNode({ env })).toMatchObject({ gpus: 1, cards: [{ memoryBytes: null, unusable: null }] });
  const held = await take(env, { gpuMemory: "20G", ...now });
  expect(held.warnings.at(-1)).toContain("leased whole");
});

test("a GH200's NUMA nodes without CPUs get no task", () => {
  const files = { "/sys/devices/system/node/online": "0-8\n" };
  for (let node = 0; node < 9; node++)
    files[`/sys/devices/system/node/node${node}/cpulist`] = node ? "\n" : "0-15\n";
  for (let cpu = 0; cpu < 16; cpu++) {
    const topology = `/sys/devices/system/cpu/cpu${cpu}/topology`;
    files[`${topology}/thread_siblings_list`] = `${cpu}\n`;
    files[`${topology}/physical_package_id`] = "0\n";
  }
  const { tasks, warnings } = plan({ env: machine({ cpus: 16, files }), tasks: 2, bind: true });
  expect([tasks.map(({ cpuIds }) => cpuIds?.length), warnings]).toEqual([[8, 8], []]);
});

test("HAMi's log lines are passed over, and its lower memory is the card's", async () => {
  const env = nvidiaBox([{ "memory.total": 3000 }]);
  const script = readFileSync(tool(env), "utf8");
  smi(env, `echo '[HAMI-core Msg(24:1399:libvgpu.c:836)]: Initializing.....' >&2\n${script}`);
  expect(getNode({ env })).toMatchObject({ cards: [{ memoryBytes: 3000 * 2 ** 20 }], warnings: [] });
  expect((await take(env, now)).cards).toEqual([0]);
});

test("Slurm's indices for four slices of two cards are four GPUs", () => {
  const env = nvidiaBox([{ mig: ["1g.18gb"] }, { mig: ["1g.18gb", "1g.18gb", "1g.18gb"] }]);
  expect(getJob({ env: { ...env, ...batch({ gpus: 4 }), SLURM_JOB_GPUS: "6,7,8,9" } }).gpus).toBe(4);
});
