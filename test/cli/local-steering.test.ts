// --trial and --learn with no scheduler.
import { readdirSync } from "node:fs";
import { expect, test } from "vitest";
import { Sizes } from "../../src/submit/worker/local/steering/sizes.js";
import { GiB, MiB } from "../../src/units/memory.js";
import { dispatcherOf, user } from "../submit/support.js";
import { scratch, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

async function killDispatcher(me, id) {
  const { pid, restarts } = dispatcherOf(me, id);
  process.kill(pid, "SIGKILL");
  await until(() => dispatcherOf(me, id).restarts > restarts);
}

test("when every attempt of the trial fails, the rest never start", async () => {
  const me = user(machine());
  const flags = ["--grid", "n=1..5", "--trial", "2", "--retries", "1"];
  const id = await me.submit([...flags, "sh", "-c", "echo typo $0; exit 2", "{n}"]);
  const { items } = await me.json(["wait", id]);
  expect(items.map(({ attempts }) => attempts.length)).toEqual([2, 2, 0, 0, 0]);
  const reason = "not started, since no item of the trial completed";
  expect(items[4]).toMatchObject({ state: "cancelled", reason });
  expect(readdirSync(me.cwd).sort()).toEqual(["allot-1_1.out", "allot-1_2.out"]);
});

test("the trial holds the rest back and sizes them, also for a dispatcher that takes over", async () => {
  const me = user(machine());
  const line = `touch began.$0; [ $0 -lt 4 ] || until [ -e go.$0 ]; do sleep 0.05; done; [ $0 != 4 ]`;
  const flags = ["--grid", "n=1..6", "--trial", "4", "--learn", "--memory", "100T"];
  const id = await me.submit([...flags, "sh", "-c", line, "{n}"]);
  await until(() => me.has("began.4"));
  await killDispatcher(me, id);
  const held = (await me.json(["status", id])).items[5];
  expect(held).toMatchObject({ state: "pending", reason: "waiting for the trial of 4 items" });
  expect(me.has("began.5")).toBe(false);
  me.write("go.4", "");
  // As they were asked for, each would have the machine to itself.
  await until(() => me.has("began.5") && me.has("began.6"));
  for (const item of [5, 6]) me.write(`go.${item}`, "");
  const { items, counts } = await me.json(["wait", id]);
  expect(counts).toEqual({ completed: 5, failed: 1 });
  const isLearned = items.map(({ asked }) => asked.memoryBytes < 200 * MiB);
  expect(isLearned).toEqual([false, false, false, true, true, true]);
});

test("an item that runs out of a learned amount books more, and all at once beyond the machine's", () => {
  const record = { steering: { learn: {} }, parts: [{ request: 0 }], requests: [{ memory: "64G" }] };
  const sizes = new Sizes(record, scratch(), GiB);
  const item = { number: 1, part: 0 };
  expect(sizes.memoryFor(item, [])).toBe(64 * GiB);
  for (const endedAt of [1, 2, 3])
    sizes.learnFrom(item, { state: "completed", memoryBytes: 100 * MiB, endedAt });
  const learned = sizes.memoryFor(item, []);
  expect(learned).toBe(228 * MiB);
  const after = (state, askedMemoryBytes) => sizes.memoryFor(item, [{ state, askedMemoryBytes }]);
  expect(after("out-of-memory", learned)).toBe(2 * learned);
  expect(after("failed", 2 * learned)).toBe(2 * learned);
  expect(after("out-of-memory", 600 * MiB)).toBe(64 * GiB);
});
