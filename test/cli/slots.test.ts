// Brief local items pass their lease and their reaper on. Nothing else may pass from one to the next.
import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { DISPATCH_LOG } from "../../src/submit/record/journal/dispatcher-files.js";
import { meterLogOf } from "../../src/submit/record/reaped.js";
import { signalPid } from "../../src/system/signals.js";
import { MiB } from "../../src/units/memory.js";
import { dispatcherOf, holds, user } from "../submit/support.js";
import { alive, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

const WAIT = "until [ -e go ]; do sleep 0.05; done";

/** One shell line after another. Each notes its lease and its reaper first. */
function inTurn(me, lines: string[], flags: string[] = []) {
  for (const [at, line] of lines.entries())
    me.write(`${at + 1}.sh`, `echo $ALLOT_LEASE $PPID >>slots\n${line}`);
  me.write("items", lines.map((_, at) => `${at + 1}.sh\n`).join(""));
  return me.submit([...flags, "--each", "items", "--max-running", "1", "sh", "{}"]);
}

const slotsOf = (me) => me.read("slots").trim().split("\n");

test("each item has its own output, end and figures", async () => {
  const me = user(machine());
  const id = await inTurn(me, [
    `perl -e '${holds(100)}; 1 until (times)[0] > 0.2'; echo one`,
    "sleep 0.2; echo $ALLOT_ITEM >&2; exit 3",
    "kill -s USR1 $$",
    "kill -s TERM $PPID; grep SigBlk /proc/self/status",
  ]);
  const { items } = await me.json(["wait", id]);
  expect(new Set(slotsOf(me)).size).toBeLessThan(4);
  expect(items.map(({ exitCode }) => exitCode)).toEqual([0, 3, 138, 0]);
  expect(items[2].reason).toBe("ended by SIGUSR1");
  const outputs = [1, 2, 3, 4].map((item) => me.read(`allot-1_${item}.out`));
  expect(outputs).toEqual(["one\n", "2\n", "", `SigBlk:\t${"0".repeat(16)}\n`]);
  const [first, second] = items.map(({ used }) => used);
  expect(first.memoryBytes).toBeGreaterThan(100 * MiB);
  expect(first.cpuSeconds).toBeGreaterThanOrEqual(0.2);
  expect(second.memoryBytes).toBeLessThan(20 * MiB);
  expect(second.cpuSeconds).toBeLessThan(0.2);
});

test("what an item leaves behind keeps its lease to itself, and a daemon outlasts a cancel", async () => {
  const me = user(machine());
  const daemon = (name) =>
    `(setsid env -i sh -c 'echo $$ >${name}.new; mv ${name}.new ${name}; exec sleep 600' &); until [ -e ${name} ]; do sleep 0.02; done`;
  const id = await inTurn(me, [daemon("first"), `${daemon("second")}; touch began; sleep 600`, "true"]);
  await until(() => me.has("began"));
  const daemons = ["first", "second"].map((name) => Number(me.read(name)));
  onTestFinished(() => daemons.forEach((pid) => void signalPid(pid, "SIGKILL")));
  await me.run(["cancel", `${id}_2`]);
  const { items } = await me.json(["wait", id]);
  expect(items.map(({ state }) => state)).toEqual(["completed", "cancelled", "completed"]);
  expect(new Set(slotsOf(me).map((slot) => slot.split(" ")[0])).size).toBe(3);
  expect(daemons.map(alive)).toEqual([true, true]);
});

test("a lease names the item that has it now, and goes to whoever waits", async () => {
  const me = user(machine({ nvidia: { count: 1 } }));
  const id = await inTurn(me, ["true", WAIT, "echo item >>order"], ["--gpus", "1"]);
  await until(async () => (await me.run(["leases"])).stdout.includes(`${id}_2`));
  const other = me.start(["run", "--gpus", "1", "--", "sh", "-c", "echo other >>order"]);
  await until(async () => (await me.run(["leases"])).stdout.includes("echo other"));
  me.write("go", "");
  await Promise.all([other.done, me.run(["wait", id])]);
  expect(me.read("order")).toBe("other\nitem\n");
});

test("an item that a killed dispatcher had not yet ordered of its reaper runs once", async () => {
  const me = user(machine());
  const id = await inTurn(me, [WAIT, "echo ran >>ran"]);
  await until(() => me.has("slots"));
  const { pid } = dispatcherOf(me, id);
  process.kill(pid, "SIGSTOP");
  const gone = { pid, start: "1" };
  const started = { item: 2, at: Date.now(), startedAt: Date.now(), ...gone };
  appendFileSync(join(me.record(id), DISPATCH_LOG), `${JSON.stringify(started)}\n`);
  writeFileSync(meterLogOf(me.record(id), 2), JSON.stringify({ offeredTo: gone }));
  process.kill(pid, "SIGKILL");
  me.write("go", "");
  expect((await me.json(["wait", id])).counts).toEqual({ completed: 2 });
  expect(me.read("ran")).toBe("ran\n");
});
