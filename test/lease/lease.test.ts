import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { openHost } from "../../src/host/host.js";
import { detect } from "../../src/job/job.js";
import { lease } from "../../src/lease/lease.js";
import { heldByOthers, takeLease } from "../../src/lease/take.js";
import { until } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { BUSY, box, queue, take, uuid } from "./support.js";

const now = { wait: false };

describe("a lease", () => {
  test("shows a child its cards by UUID, and leaves nothing behind", async () => {
    const env = box();
    const held = await take(env, { gpus: 2 });
    expect(held.env).toMatchObject({
      CUDA_VISIBLE_DEVICES: `${uuid(0)},${uuid(1)}`,
      CUDA_DEVICE_ORDER: "PCI_BUS_ID",
      ALLOT_LEASE: held.id,
    });
    expect(process.env.ALLOT_LEASE).not.toBe(held.id);
    expect(statSync(env.ALLOT_LEASE_DIR).mode & 0o7777).toBe(0o1777);
    await held[Symbol.asyncDispose]();
    await until(() => readdirSync(env.ALLOT_LEASE_DIR).length === 0);
  });

  test("is all or none", async () => {
    const env = box();
    await take(env, { gpus: 3 });
    await expect(take(env, { gpus: 2, ...now })).rejects.toMatchObject(BUSY);
    await expect(take(env, { gpus: 2, timeoutSeconds: 0.05 })).rejects.toThrow(
      /within 0.05 s\n {2}GPU 0,1,2: /,
    );
    expect((await take(env, now)).cards).toEqual([3]);
  });

  test("is granted to each of several that arrive together and may not wait", async () => {
    const env = box();
    const held = await Promise.all([0, 1, 2, 3].map(() => take(env, now)));
    expect(held.map(({ cards }) => cards)).toEqual([[0], [1], [2], [3]]);
  });

  test("outlives release() while a child carries it", async () => {
    const env = box(1);
    const held = await take(env);
    const child = spawn("cat", { env: held.env });
    onTestFinished(() => void child.kill());
    await once(child, "spawn");
    await held.release();
    const next = await queue(env);
    child.kill("SIGKILL");
    expect((await next.granted).cards).toEqual([0]);
  });

  test("goes by the card, not by its index in a container", async () => {
    const env = box();
    const container = {
      ...box(4, { nvidia: { count: 4, reachable: 2 } }),
      ALLOT_LEASE_DIR: env.ALLOT_LEASE_DIR,
    };
    await take(env, { gpuIds: ["2"] });
    await expect(take(container, { gpuIds: ["0"], ...now })).rejects.toMatchObject(BUSY);
    expect((await take(container, now)).cards).toEqual([3]);
  });

  test("goes by the address of a card that has no UUID yet", async () => {
    const env = box(1);
    const asleep = {
      ...machine({ nvidia: { count: 1, uuids: ["GPU-????"] } }),
      PATH: "",
      ALLOT_LEASE_DIR: env.ALLOT_LEASE_DIR,
    };
    expect((await take(asleep)).env).toMatchObject({
      CUDA_VISIBLE_DEVICES: "0",
      CUDA_DEVICE_ORDER: "PCI_BUS_ID",
    });
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
  });

  test("is noticed by a run that leases nothing, unless it runs inside it", async () => {
    const env = box();
    const warning = (variables) => heldByOthers(detect(openHost(variables)), variables);
    expect(warning(env)).toBeUndefined();
    expect(existsSync(env.ALLOT_LEASE_DIR)).toBe(false);
    const held = await take(env, { gpuIds: ["1"] });
    expect(warning(env)).toMatch(/^GPU 1 is leased/);
    expect(warning({ ...env, CUDA_VISIBLE_DEVICES: "0" })).toBeUndefined();
    expect(warning(held.env)).toBeUndefined();
  });

  test.each([[{ gpus: -1 }], [{ gpus: 1.5 }], [{ timeoutSeconds: Number.NaN }]])(
    "refuses %o",
    async (options) => {
      await expect(lease({ env: box(), ...options })).rejects.toMatchObject({ code: "usage" });
    },
  );
});

describe("the line", () => {
  test("does not let small requests starve a large one", async () => {
    const env = box();
    const first = await take(env);
    const large = await queue(env, { gpus: "all" });
    const small = await queue(env);
    expect(large.said[0]).toMatch(/^waiting for 4 GPUs, number 1 in line\n {2}GPU 0: (uid )?\w+, for /);
    expect(small.said[0]).toMatch(/number 2 in line/);
    await expect(take(env, now)).rejects.toThrow(/2 ahead in line/);
    await first.release();
    const all = await large.granted;
    await until(() => small.said.at(-1).includes("number 1 in line"));
    await all.release();
    expect((await small.granted).cards).toEqual([0]);
  });

  test("holds up later requests only on cards that a waiter could use", async () => {
    const env = box();
    await take(env);
    await queue(env, { gpuIds: ["0", "1"] });
    expect((await take(env, { gpus: 2, ...now })).cards).toEqual([2, 3]);
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
  });

  test("moves up when a waiter gives up", async () => {
    const env = box(2);
    await take(env);
    const [large, small] = [await queue(env, { gpus: 2 }), await queue(env)];
    large.cancel();
    await expect(large.granted).rejects.toMatchObject({ name: "AbortError" });
    expect((await small.granted).cards).toEqual([1]);
  });
});

describe("shares", () => {
  test("are booked by what they declare, and packed", async () => {
    const env = box(3);
    const cards = [];
    for (const gpuMemory of ["50G", "60G", "20G", "30G"])
      cards.push(...(await take(env, { gpuMemory, ...now })).cards);
    expect(cards).toEqual([0, 1, 1, 0]);
    expect((await take(env, now)).cards).toEqual([2]);
    await expect(take(env, { gpuMemory: "1M", ...now })).rejects.toMatchObject(BUSY);
  });

  test("keep a card from being leased whole", async () => {
    const env = box(1);
    expect((await take(env, { gpuMemory: "1G" })).env.ALLOT_GPU_MEMORY_BYTES).toBe(`${2 ** 30}`);
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
  });
});

describe("inside a lease", () => {
  test("a request subdivides it, past those who wait for the whole", async () => {
    const env = box();
    await take(env);
    const outer = await take(env, { gpus: 2 });
    await queue(env, { gpus: "all" });
    const inner = [await take(outer.env, now), await take(outer.env, now)];
    expect(inner.map(({ cards }) => cards)).toEqual([[1], [2]]);
    expect(inner[0].env.ALLOT_LEASE).toBe(`${outer.id},${inner[0].id}`);
    expect((await take(inner[0].env, now)).cards).toEqual([1]);
    await expect(take(outer.env, now)).rejects.toMatchObject(BUSY);
    const unmasked = { ...outer.env, CUDA_VISIBLE_DEVICES: undefined };
    await expect(take(unmasked, { gpus: 3 })).rejects.toThrow("the enclosing lease holds 2");
  });

  test("a share is all that there is to divide", async () => {
    const env = box(1);
    const [outer] = [await take(env, { gpuMemory: "10G" }), await take(env, { gpuMemory: "70G" })];
    await expect(take(outer.env, { gpuMemory: "11G" })).rejects.toMatchObject({ code: "does-not-fit" });
    await take(outer.env, { gpuMemory: "6G", ...now });
    await expect(take(outer.env, { gpuMemory: "6G", ...now })).rejects.toMatchObject(BUSY);
  });

  test("the inner one keeps its card when the outer one ends", async () => {
    const env = box(2);
    const outer = await take(env, { gpus: 2 });
    await take(outer.env);
    await outer.release();
    expect((await take(env)).cards).toEqual([1]);
    await expect(take(env, now)).rejects.toMatchObject(BUSY);
  });

  test("a scheduler's job does not queue behind those outside it", async () => {
    const env = box();
    await take(env);
    await queue(env, { gpus: "all" });
    const job = {
      ...env,
      SLURM_JOB_ID: "7",
      SLURM_GPUS_ON_NODE: "2",
      SLURMD_NODENAME: "localhost",
      CUDA_VISIBLE_DEVICES: "2,3",
    };
    expect([(await take(job, now)).cards, (await take(job, now)).cards]).toEqual([[2], [3]]);
  });
});

describe("a dispatcher", () => {
  function dispatcher(env) {
    const found = detect(openHost(env), true);
    return async (request, options = {}) => {
      const held = await takeLease(request, found, { env, command: ["x"], ...options });
      onTestFinished(held.close);
      return held;
    };
  }

  test("books CPUs, in the order of asking, on a machine with no GPU", async () => {
    const book = dispatcher(machine({ cpus: 4 }));
    await expect(book({ gpus: 0, cpus: 5 })).rejects.toMatchObject({ code: "does-not-fit" });
    const first = await book({ gpus: 0, cpus: 3 });
    const [queued, granted] = [[], []];
    const waiting = [4, 1].map((cpus) =>
      book({ gpus: 0, cpus }, { onQueued: () => queued.push(cpus) }).then((held) => {
        granted.push(cpus);
        held.close();
      }),
    );
    expect(queued).toEqual([4, 1]);
    await expect(book({ gpus: 0, cpus: 1 }, now)).rejects.toThrow(/3 CPUs: /);
    first.close();
    await Promise.all(waiting);
    expect(granted).toEqual([4, 1]);
  });

  test("leaves CPUs for a job that waits for a card, and lets the rest be used", async () => {
    const book = dispatcher(box(1, { cpus: 4 }));
    const first = await book({ gpus: 1, cpus: 1 });
    const waiting = [book({ gpus: 1, cpus: 2 }), book({ gpus: 1, cpus: 2 })];
    await book({ gpus: 0, cpus: 1 }, now);
    await expect(book({ gpus: 0, cpus: 1 }, now)).rejects.toMatchObject(BUSY);
    first.close();
    for (const next of waiting) (await next).close();
  });

  test("does not ask the driver for every item", async () => {
    const env = box(1);
    const book = dispatcher(env);
    for (let item = 0; item < 5; item++) (await book({ gpus: 1 }, { trustDriverSeconds: 60 })).close();
    expect(readFileSync(join(env.ALLOT_SYSROOT, "asked"), "utf8")).toBe("\n");
  });
});
