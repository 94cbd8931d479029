import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { failureGroups, numbersText } from "../../src/cli/views/failures.js";
import { startOfLastLines } from "../../src/submit/backends/file-output.js";
import { startOfLastLinesIn } from "../../src/submit/follow/logs.js";
import { secondsLeft } from "../../src/submit/sweep/time-left.js";
import { ALLOT, scratch } from "../support/allot.js";
import { inTerminal } from "../support/terminal.js";
import { user } from "./support.js";

const NOW = 1e9;
const ago = (seconds) => NOW - seconds * 1000;
const ended = (from, to, state = "completed") => ({ state, startedAt: ago(from), endedAt: ago(to) });
const running = (age) => ({ state: "running", startedAt: ago(age) });
const waiting = (items) => Array(items).fill({ state: "pending" });

test.each([
  ["nothing has completed", [ended(9, 8, "failed"), running(5), ...waiting(3)], null],
  ["the rest wait in a queue", [ended(200, 100), ...waiting(3)], null],
  ["the last is overdue", [ended(300, 200), running(150)], null],
  ["the last is under way", [ended(130, 30), running(30)], 70],
  [
    "two places take three more",
    [ended(130, 30), ended(31, 30, "failed"), running(30), running(90), ...waiting(3)],
    210,
  ],
  [
    "short items come one a second",
    [...Array.from({ length: 20 }, (_, at) => ended(at + 1, at + 0.9)), ...waiting(50)],
    50,
  ],
])("the time left when %s", (_, items, seconds) => {
  expect(secondsLeft(items, NOW)).toBe(seconds);
});

test("failures are grouped by their last line, and by its gist where each has its own", () => {
  const failed = (lines) =>
    lines.map((line, at) => ({
      id: `local:1_${at + 1}`,
      state: "failed",
      exitCode: 1,
      lastLines: ["x", line],
    }));
  const brief = (lines) =>
    failureGroups(failed(lines)).map(({ items, lastLine, varies }) => [numbersText(items), lastLine, varies]);
  expect(brief(["error 1", "error 2", "\x1b[31merror 2\x1b[0m", "error 3", "error 2"])).toEqual([
    ["2-3, 5", "error 2", false],
    ["1", "error 1", false],
    ["4", "error 3", false],
  ]);
  const missing = [..."abcdefghijk"].map((name) => `cannot open ${name}.txt: '${name}'`);
  expect(brief(["Killed", ...missing])).toEqual([
    ["2-12", "cannot open a.txt: 'a'", true],
    ["1", "Killed", false],
  ]);
});

test("the last lines of a file or a stream start where counting from its top says", async () => {
  const path = join(scratch(), "log");
  const pieces = fc.array(fc.constantFrom("\n", "a", "a\n\nb\n", "b".repeat(256 * 1024 - 1)), {
    maxLength: 6,
  });
  await fc.assert(
    fc.asyncProperty(pieces, fc.nat(4), async (parts, lines) => {
      const text = parts.join("");
      writeFileSync(path, text);
      const all = text
        .split("\n")
        .map((line, at, { length }) => (at < length - 1 ? `${line}\n` : line))
        .filter(Boolean);
      const start = all.slice(0, Math.max(0, all.length - lines)).join("").length;
      expect(startOfLastLines(path, lines)).toBe(start);
      expect(
        await startOfLastLinesIn(
          parts.map((part) => Buffer.from(part)),
          lines,
        ),
      ).toBe(start);
    }),
    { numRuns: 60 },
  );
});

test("status --watch shows progress and failures until cancel --all ends the rest", async () => {
  const me = user();
  const step = ["sh", "-c", "case $0 in 1) ;; 2) echo broken; exit 3 ;; *) exec sleep 600 ;; esac", "{n}"];
  await me.submit(["--grid", "n=1..4", ...step]);
  const terminal = inTerminal([ALLOT, "status", "--watch"], me.env, me.cwd);
  await terminal.sees(
    /local:1 +\[#{10}\.{10}\] 2\/4 ended \(1 completed, 1 failed, .*\s+COUNT.*\s+1 +failed with status 3 +2 +broken/,
  );
  await me.submit(["sleep", "600"]);
  expect(await me.json(["cancel", "--all"])).toMatchObject([
    { id: "local:1", counts: { completed: 1, failed: 1, cancelled: 2 } },
    { id: "local:2", state: "cancelled" },
  ]);
  expect(await terminal.status).toBe(0);
  await terminal.sees(/State +failed: 1 completed, 1 failed, 2 cancelled/);
});
