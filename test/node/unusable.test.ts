// Cards that cannot compute, and cards that only seem busy.

import { describe, expect, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import { getJob, getNode, plan } from "../../src/index.js";
import { detect } from "../../src/job/job.js";
import { leaseStatus } from "../../src/lease/status.js";
import { takeLease } from "../../src/lease/take.js";
import { BUSY, smi, take, uuid } from "../lease/support.js";
import { allot } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { amdFiles, contained, driverSays, KFD, nvidiaBox, RADEON, RYZEN_CHIP } from "./support.js";

const now = { wait: false };
const EXCLUSIVE = { compute_mode: "Exclusive_Process" };
const SCREEN = { display_active: "Enabled" };

describe("a card that cannot compute", () => {
  test.each([
    [{ lost: true }, "it has fallen off the bus"],
    [{ unlisted: true }, "nvidia-smi does not list it"],
    [{ compute_mode: "[GPU requires reset]" }, "it has fallen off the bus"],
    [{ compute_mode: "Prohibited" }, "its compute mode is Prohibited"],
    [{ mig: [] }, "it is in MIG mode, with no instance"],
    [{ name: "NVIDIA DGX Display" }, "it is a display chip beside a real card"],
  ])("is neither leased nor given a rank, and the reason is told: %j", async (card, reason) => {
    const env = nvidiaBox([card, {}, {}]);
    const { gpus } = await leaseStatus(env);
    expect(gpus.map(({ state, unusable }) => [state, unusable])).toEqual([
      ["unusable", reason],
      ["free", null],
      ["free", null],
    ]);
    expect(getNode({ env }).cards[0]?.unusable).toBe(reason);
    const { tasks } = plan({ env, framework: "torch", gpuNames: "uuid" });
    expect(tasks.map(({ gpuIds }) => gpuIds)).toEqual([[uuid(1)], [uuid(2)]]);
    for (const request of [{ gpus: 3 }, { gpuIds: ["0"] }]) {
      await expect(take(env, request)).rejects.toThrow(`GPU 0 is passed over: ${reason}`);
    }
    expect((await take(env, { gpus: "all", ...now })).cards).toEqual([1, 2]);
  });

  test("is shown by allot leases", async () => {
    const { stdout } = await allot(["leases"], { env: nvidiaBox([{ mig: [] }, {}]) });
    expect(stdout).toMatch(/^0 .* unusable +it is in MIG mode, with no instance\n1 .* free$/m);
  });

  test("does not hide what runs on the others, however many are lost", async () => {
    const env = nvidiaBox([{ lost: true }, { apps: [["python", 900]] }, { lost: true }, {}]);
    const held = await take(env, now);
    expect(held.cards).toEqual([3]);
    expect(held.warnings).toEqual([0, 2].map((at) => `GPU ${at} is passed over: it has fallen off the bus`));
    await expect(take(nvidiaBox([{ lost: true }]))).rejects.toMatchObject({ code: "does-not-fit" });
  });

  test("is passed over if it is lost after a queue has looked at the machine", async () => {
    const env = nvidiaBox([{}, {}]);
    const detection = detect(openHost(env), true);
    driverSays(env, [{ lost: true }, {}]);
    const ask = (gpus: number) => takeLease({ gpus }, detection, { env, command: [], ...now });
    await expect(ask(2)).rejects.toThrow("GPU 0: it has fallen off the bus");
    const held = await ask(1);
    held.close();
    expect(held.devices.map(({ id }) => id)).toEqual([uuid(1)]);
  });

  test("is known where a later driver names it and goes on", () => {
    const env = nvidiaBox([{}, {}]);
    smi(
      env,
      `echo 'Unable to determine the device handle for GPU0: 0000:10:00.0: Unknown Error'
echo '${uuid(1)}, 00000000:11:00.0, 24576, 570.1, Tesla V100'`,
    );
    expect(getNode({ env }).cards.map(({ unusable }) => unusable)).toEqual([
      "it has fallen off the bus",
      null,
    ]);
  });

  test("may be missed where the modes cannot be asked for, and a warning says so", async () => {
    const env = nvidiaBox([{}]);
    smi(
      env,
      `case $1 in *compute_mode*) echo 'Field is not valid'; exit 2 ;; *memory.total*) echo '${uuid(0)}, 00000000:10:00.0, 1, 418, K80' ;; esac`,
    );
    expect((await take(env, now)).warnings).toEqual([
      expect.stringMatching(/compute modes are unknown.*not valid/),
    ]);
  });
});

describe("integrated graphics", () => {
  test.each([RYZEN_CHIP, { simds: 24, gfx: 110003 }, { simds: 4, gfx: 130000 }])(
    "are not the job's beside a real card: %j",
    async (chip) => {
      const env = machine({ files: amdFiles([chip, RADEON]) });
      expect(getJob({ env })).toMatchObject({ gpus: 1, gpuIds: ["1"] });
      expect(plan({ env, framework: "torch" }).worldSize).toBe(1);
      expect((await take(env, now)).env.ROCR_VISIBLE_DEVICES).toBe("1");
    },
  );

  test.each([
    ["alone", [RYZEN_CHIP], {}, ["0"]],
    ["where a mask singles them out", [RYZEN_CHIP, RADEON], { ROCR_VISIBLE_DEVICES: "0" }, ["0"]],
    ["where they are made for computing", [{ simds: 80, gfx: 110501 }, RADEON], {}, ["0", "1"]],
  ])("count %s", (_, cards, mask, gpuIds) => {
    expect(getJob({ env: { ...machine({ files: amdFiles(cards) }), ...mask } }).gpuIds).toEqual(gpuIds);
  });
});

describe("a card that admits one process", () => {
  const share = { gpuMemory: "4G", ...now };

  test("is leased whole to a share", async () => {
    const env = nvidiaBox([EXCLUSIVE, EXCLUSIVE]);
    const [first, second] = [await take(env, share), await take(env, share)];
    expect([first.cards, second.cards]).toEqual([[0], [1]]);
    expect(first.warnings).toEqual(["the card admits one process at a time, so it is leased whole"]);
    await expect(take(env, share)).rejects.toMatchObject(BUSY);
  });

  test("is free, and can be shared, under an MPS server", async () => {
    const env = nvidiaBox([{ ...EXCLUSIVE, apps: [["nvidia-cuda-mps-server", 25]] }]);
    expect([(await take(env, share)).cards, (await take(env, share)).cards]).toEqual([[0], [0]]);
  });
});

describe("a desktop", () => {
  const PROGRAMS: [string, number][] = [
    ["cosmic-app-library", 14],
    ["/usr/libexec/xdg-desktop-portal-cosmic", 14],
    ["/usr/bin/nautilus", 84],
    ["/opt/google/chrome/chrome --type=gpu-process --dir=/tmp/x", 310],
  ];
  const stateOf = async (env) => (await leaseStatus(env)).gpus[0]?.state;

  test.each([
    ["its own programs", { ...SCREEN, apps: PROGRAMS }, "free"],
    ["them on a laptop", { name: "GeForce RTX 4060 Laptop GPU", apps: PROGRAMS }, "free"],
    ["memory that only draws", { "memory.used": 1536 }, "free"],
    ["work beside them", { ...SCREEN, apps: [...PROGRAMS, ["python", 300]] }, "busy"],
    ["a small process with no screen", { apps: [["python", 84]] }, "busy"],
    ["a small process where there can be only one", { ...SCREEN, ...EXCLUSIVE, apps: PROGRAMS }, "busy"],
  ])("with %s", async (_, card, state) => {
    expect(await stateOf(nvidiaBox([card]))).toBe(state);
  });

  test.each([
    [{ "memory.used": 9000 }, "busy"],
    [{ "memory.used": 1536 }, "busy"],
    [{ ...SCREEN, "memory.used": 1536 }, "free"],
    [{ ...SCREEN, "memory.used": 9000 }, "busy"],
  ])("is allowed for in a container, which sees only memory: %j", async (card, state) => {
    expect(await stateOf(contained(nvidiaBox([card])))).toBe(state);
  });

  test("of Windows leaves WSL its card, until work fills it", async () => {
    const wsl = (used: number) =>
      contained(
        nvidiaBox([{ "memory.total": 8192, "memory.used": used }], {
          "/dev/dxg": "",
          "/usr/lib/wsl/lib/nvidia-smi": "",
        }),
      );
    expect((await take(wsl(2880), now)).cards).toEqual([0]);
    await expect(take(wsl(7000), now)).rejects.toThrow("a process that WSL does not show");
  });

  test.each([
    ["enabled", 20, "", "free"],
    ["enabled", 900, "", "busy"],
    ["disabled", 20, "", "busy"],
    ["disabled", 900, "a-long-program-name", "free"],
  ])("on AMD, with its connector %s, %i MiB in use and %j ignored", async (enabled, mib, ignored, state) => {
    const files = {
      ...amdFiles([RADEON]),
      "/sys/class/drm/renderD128/device/drm/card1/card1-DP-1/enabled": `${enabled}\n`,
      [`${KFD}/proc/77/vram_100`]: `${mib * 2 ** 20}\n`,
      "/proc/77/comm": "a-long-program-\n",
    };
    expect(await stateOf({ ...machine({ files }), ALLOT_IGNORE_PROCESSES: ignored })).toBe(state);
  });
});
