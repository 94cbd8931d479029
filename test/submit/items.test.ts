import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { partsOf } from "../../src/submit/backends/split.js";
import { itemsOf } from "../../src/submit/record/format.js";
import { readSweep, sweepOf } from "../../src/submit/sweep/read.js";
import { fillTemplate, templateFor } from "../../src/submit/sweep/template.js";
import { scratch } from "../support/allot.js";

function commands(name, content, command) {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  const sweep = readSweep(path, command);
  const template = templateFor(command, sweep);
  return sweep.entries.map((entry) => fillTemplate(template, entry));
}

const TRAIN = ["train", "--lr={lr}", "{seed}"];

test.each([
  ["clean", "runs.csv", "lr,seed\n0.1,1\n1e-5,007\n"],
  ["a mark, CRLF and no last line end", "runs.csv", "\uFEFFlr,seed\r\n0.1,1\r\n1e-5,007"],
  ["semicolons, decimal commas and empty rows", "runs.csv", "lr;seed;\n;;\n0,1;1;\n\n1e-5;007;\n;;\n"],
  ["a header in capitals", "runs.csv", "LR,Seed\n0.1,1\n1e-5,007\n"],
  ["Excel's sep line", "runs.csv", "sep=;\nlr;seed\n0.1;1\n1e-5;007\n"],
  [
    "a title, quotes, spaces and other columns",
    "runs.csv",
    'My runs, May\n\n"seed", note , "lr"\n1,"a, ""b""\nc", 0.1\n007,,1e-5\n',
  ],
  ["Excel's Unicode text", "runs.txt", Buffer.from("\uFEFFlr\tseed\r\n0.1\t1\r\n1e-5\t007\r\n", "utf16le")],
  [
    "JSON Lines",
    "runs.jsonl",
    '{"lr": 0.1, "seed": 1}\n\n{"x": {"lr": [1, "}"]}, "seed": "007", "lr":1e-5}\n',
  ],
  ["JSON Lines with no ending", "runs", '{"lr": 0.1, "seed": 1}\r\n{"seed": "007", "lr": 1e-5}\r\n'],
])("a table as %s", (_, name, content) => {
  expect(commands(name, content, TRAIN)).toEqual([
    ["train", "--lr=0.1", "1"],
    ["train", "--lr=1e-5", "007"],
  ]);
});

test.each([
  [
    "a.txt",
    " a b \n \n#c\n",
    ["echo"],
    [
      ["echo", " a b "],
      ["echo", "#c"],
    ],
  ],
  [
    "a.txt",
    "f\n",
    ["awk", "{print}", "{}", "{}.out", "{{}}", "${}"],
    [["awk", "{print}", "f", "f.out", "{}", "${}"]],
  ],
  ["a.txt", "echo $a; b\n", ["sh", "-c", "{}"], [["sh", "-c", "echo $a; b"]]],
  [
    "a.csv",
    "a,learning rate\n{learning rate},$&\n",
    ["{a}", "{learning rate}", "{{a}}", "${HOME}", '{"k": 1}'],
    [["{learning rate}", "$&", "{a}", "${HOME}", '{"k": 1}']],
  ],
  ["a.csv", 'a;b\n"64,128";x\n', ["{a}"], [["64,128"]]],
  [
    "a.jsonl",
    '{"s": 12345678901234567890, "l": [1, 2], "f": 1.0}\n',
    ["{s}", "{l}", "{f}"],
    [["12345678901234567890", "[1, 2]", "1.0"]],
  ],
])("%s holding %j fills %j", (name, content, command, expected) => {
  expect(commands(name, content, command)).toEqual(expected);
});

test.each([
  ["a.txt", "\n \n", ["x"], /has no items/],
  ["a.csv", "lr,seed\n", TRAIN, /has no items/],
  ["a.csv", "lr,sed\n1,2\n", TRAIN, /no column \{seed\}/],
  ["a.csv", "lr,seed\n1,2\n", ["x"], /uses no column/],
  ["a.csv", "lr,seed\n1,2\n", ["x", "{}"], /is a table/],
  ["a.csv", "lr,seed\n1,2\n0,1,3\n", TRAIN, /line 3 has 3 values, but the header has 2/],
  ["a.csv", "lr,seed\n1\n", TRAIN, /line 2 has 1 value/],
  ["a.csv", "lr,lr,seed\n1,2,3\n", TRAIN, /two columns named "lr"/],
  ["a.csv", 'lr,seed\n"1,2\n', TRAIN, /cannot be read as CSV/],
  ["a.csv", "lr;seed\n1,500;2\n", TRAIN, /line 2: 1,500 may be a decimal/],
  ["a.txt", "0.1\n", TRAIN, /no column \{lr\}/],
  ["a.jsonl", '{"lr": 1, "seed": 2}\n{"lr": 1}\n', TRAIN, /line 2 has no "seed"/],
  ["a.jsonl", "{lr: 1}\n", TRAIN, /line 1.* is not JSON/],
  ["a.json", '[{"lr": 1, "seed": 2}]', TRAIN, /a JSON list/],
  ["a.txt", "ok\n$(reboot)\n", ["bash", "-ec", "echo {}"], /line 2: .* would be run as code/],
  ["a.txt", "a;b\n", ["taskset", "-c", "0", "/bin/sh", "-c", "echo {}"], /would be run as code/],
  ["a.txt", `${"x".repeat(200_000)}\n`, ["x"], /cannot be an argument/],
  ["a.txt", "x\n".repeat(100_001), ["x"], /more than 100000 items/],
])("refusal %#: %s", (name, content, command, words) => {
  expect(() => commands(name, content, command)).toThrow(words);
});

test("what is passed as it is, but may be a slip, is noted", () => {
  const notes = (name, content, command) => {
    const path = join(scratch(), name);
    writeFileSync(path, content);
    return readSweep(path, command).notes.join();
  };
  expect(notes("a.csv", "lr,seed\n1,1\n#DIV/0!,2\n3,3\n", TRAIN)).toMatch(
    /line 3: lr is "#DIV\/0!" among numbers/,
  );
  expect(notes("a.txt", "a\nb \n", ["x"])).toMatch(/line 2 starts or ends in a space/);
  expect(notes("a.csv", "lr,seed\n1,a\n2,b\n", TRAIN)).toBe("");
});

test("any text is one argument, and is not filled in again", () => {
  fc.assert(
    fc.property(
      fc
        .array(fc.constantFrom("{}", "{a}", "$&", "$1", "'", "\n", " ", "é", "\\"))
        .map((parts) => parts.join("")),
      (a) => {
        const [entry] = sweepOf([{ a }]).entries;
        expect(fillTemplate(["x", "<{a}>", "{a}"], entry)).toEqual(["x", `<${a}>`, a]);
      },
    ),
  );
});

test("parts hold every item once, within the site's limit and the sweep's cap", () => {
  const small = (max) => fc.integer({ min: 1, max });
  fc.assert(
    fc.property(
      fc.array(small(3), { minLength: 1, maxLength: 60, size: "max" }),
      small(12),
      small(20),
      (kinds, limit, cap) => {
        const groups = [...new Set(kinds)].map((kind) =>
          kinds.flatMap((each, at) => (each === kind ? at + 1 : [])),
        );
        const parts = partsOf(
          groups,
          groups.map(() => limit),
          cap,
        );
        expect(parts.flatMap(itemsOf).sort((a, b) => a - b)).toEqual(kinds.map((_, at) => at + 1));
        // Of each chain of parts, only one runs at a time.
        const chains = new Map();
        const head = (at) => (parts[at].behind === null ? at : head(parts[at].behind));
        parts.forEach((part, at) => {
          expect(itemsOf(part).length).toBeLessThanOrEqual(limit);
          expect(groups[part.request]).toEqual(expect.arrayContaining(itemsOf(part)));
          chains.set(head(at), Math.max(chains.get(head(at)) ?? 0, part.maxRunning ?? itemsOf(part).length));
        });
        expect([...chains.values()].reduce((a, b) => a + b)).toBeLessThanOrEqual(cap);
      },
    ),
  );
});
