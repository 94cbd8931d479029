import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { parseStat } from "../../src/units/proc-stat.js";

test("each field is taken from its place", () => {
  const numbered = Array.from({ length: 49 }, (_, index) => index + 4).join(" ");
  expect(parseStat(`1 (sleep) S ${numbered}\n`)).toEqual({
    name: "sleep",
    state: "S",
    parent: 4,
    foreground: 8,
    group: 5,
    session: 6,
    ownTicks: 14 + 15,
    reapedTicks: 16 + 17,
    threads: 20,
    hasExecuted: true,
    start: "22",
    ignored: 33,
    caught: 34,
  });
});

test("a real process whose name looks like the fields after it is read right", async () => {
  const name = "a) Z 7 8 9\n(b";
  const script = 'trap "" HUP; printf %s "$0" >/proc/$$/comm; echo; read _';
  const child = spawn("sh", ["-c", script, name], { detached: true });
  await once(child.stdout, "data");
  const stat = parseStat(readFileSync(`/proc/${child.pid}/stat`, "utf8"));
  child.stdin.end();
  expect(stat).toMatchObject({ name, parent: process.pid, group: child.pid, session: child.pid, ignored: 1 });
});

test("a process that is gone has none", () => {
  expect([parseStat(undefined), parseStat(""), parseStat("12 (cut")]).toEqual([
    undefined,
    undefined,
    undefined,
  ]);
});
