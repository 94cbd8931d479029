// A local submission whose dispatcher is killed.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { DISPATCH_LOG } from "../../src/submit/record/journal/dispatcher-files.js";
import { dispatcherOf, mostAtOnce, untilFile, user } from "../submit/support.js";
import { alive, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

async function kill(me, id, { andStandby }) {
  const { pid, standby } = dispatcherOf(me, id);
  if (andStandby) process.kill(standby.pid, "SIGKILL");
  process.kill(pid, "SIGKILL");
  await until(() => !alive(pid));
}

const ITEM = [
  "sh",
  "-c",
  'echo + >>log; touch "began.$0"; until [ -e go ]; do sleep 0.05; done; echo "$0" >>ran; echo - >>log; exit "$(($0 == 2))"',
];

async function sweepOfFive(me) {
  me.write("items", "1\n2\n3\n4\n5\n");
  const id = await me.submit(["--each", "items", "--max-running", "2", ...ITEM]);
  await until(() => me.has("began.1") && me.has("began.2"));
  await me.reaches(id, ({ items }) => items[1].host);
  return id;
}

test("a new dispatcher goes on: every item runs once, under the cap, and has its true end", async () => {
  const me = user(machine());
  const id = await sweepOfFive(me);
  await kill(me, id, { andStandby: false });
  expect((await me.json(["status", id])).counts).toEqual({ running: 2, pending: 3 });
  await until(() => dispatcherOf(me, id).restarts === 1);
  me.write("go", "");
  const { items } = await me.json(["wait", id]);
  expect(items.map(({ state }) => state)).toEqual([
    "completed",
    "failed",
    "completed",
    "completed",
    "completed",
  ]);
  expect(me.read("ran").split("\n").sort().join("")).toBe("12345");
  expect(mostAtOnce(me.read("log"))).toBe(2);
  const { pid, standby } = dispatcherOf(me, id);
  await until(() => !alive(pid) && !alive(standby.pid));
});

test.each([
  ["the pids of its items", DISPATCH_LOG, (text) => text.replace(/^.*"pid".*\n/gm, "")],
  ["its own file", "dispatcher.json", () => ""],
])("nothing runs twice if it dies before it has written %s", async (_, name, lose) => {
  const me = user(machine());
  const id = await sweepOfFive(me);
  await me.reaches(
    id,
    () => readFileSync(join(me.record(id), DISPATCH_LOG), "utf8").split('"pid"').length > 2,
  );
  const { pid } = dispatcherOf(me, id);
  process.kill(pid, "SIGSTOP");
  const path = join(me.record(id), name);
  writeFileSync(path, lose(readFileSync(path, "utf8")));
  process.kill(pid, "SIGKILL");
  await until(() => readFileSync(join(me.record(id), "dispatcher.json"), "utf8").includes('"restarts":1'));
  me.write("go", "");
  expect((await me.json(["wait", id])).counts).toEqual({ completed: 4, failed: 1 });
  expect(me.read("ran").split("\n").sort().join("")).toBe("12345");
  expect(mostAtOnce(me.read("log"))).toBe(2);
});

test("with its standby killed too, what ran has its true end, and only the rest is lost", async () => {
  const me = user(machine());
  const id = await sweepOfFive(me);
  await kill(me, id, { andStandby: true });
  await me.reaches(`${id}_1`, ({ reason }) => reason === "its dispatcher has died");
  me.write("go", "");
  const { items } = await me.json(["wait", id]);
  expect(items.map(({ state }) => state)).toEqual(["completed", "failed", "lost", "lost", "lost"]);
  expect(items[2].reason).toContain("before it started");
});

describe.each([false, true])("with its standby killed too: %s", (andStandby) => {
  test("the time limit holds", async () => {
    const me = user();
    const id = await me.submit(["--time", "4s", "timeout", "600", "sleep", "600"]);
    await me.reaches(id, ({ host }) => host);
    await kill(me, id, { andStandby });
    expect((await me.json(["wait", id])).state).toBe("timeout");
  });

  test("cancel works", async () => {
    const me = user();
    const id = await me.submit(untilFile("never"));
    await me.reaches(id, ({ host }) => host);
    await kill(me, id, { andStandby });
    expect((await me.json(["cancel", id])).state).toBe("cancelled");
  });
});
