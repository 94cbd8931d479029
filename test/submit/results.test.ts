import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { expect, test } from "vitest";
import { resultColumns, sortedPlaces } from "../../src/cli/views/result-columns.js";
import { resultsCsv, resultsJson, resultsTable } from "../../src/cli/views/results.js";
import { readResult } from "../../src/submit/follow/results/read.js";
import { submit } from "../../src/submit/submit.js";
import { parseTypedJson, plainObject, typedJsonText } from "../../src/units/typed-json.js";
import { scratch, until } from "../support/allot.js";
import { user } from "./support.js";

const rowsOf = (results, columns = {}) =>
  results.map((text, at) => ({
    id: `local:1_${at + 1}`,
    item: at + 1,
    columns,
    result: text && parseTypedJson(text),
    problem: text ? null : "missing",
    state: "completed",
    exitCode: 0,
    attempts: 1,
    used: { timeSeconds: 1, cpuSeconds: 1, memoryBytes: null, lowerBound: false, gpus: null },
  }));
const csvOf = (rows) => parse(resultsCsv(resultColumns(rows), [...rows.keys()]));

test("an item shows its last attempt's result, and only once it has ended", async () => {
  const me = user();
  const script = `case $0$ALLOT_ATTEMPT in
    stale1) echo '{"loss": 1}' >"$ALLOT_RESULT"; exit 1 ;;
    again*) echo "{\\"attempt\\": $ALLOT_ATTEMPT}" >"$ALLOT_RESULT"; test $ALLOT_ATTEMPT = 2 ;;
    slow1) echo '{"seed": 18446744073709551617, "loss": NaN}' >"$ALLOT_RESULT"; touch wrote
      until [ -e go ]; do sleep 0.05; done ;;
  esac`;
  const each = ["stale", "again", "slow"];
  const sweep = await submit(["sh", "-c", script, "{}"], { each, retries: 1, env: me.env, cwd: me.cwd });
  await until(() => me.has("wrote"));
  expect((await sweep.results())[2]).toMatchObject({ result: null, problem: null });
  me.write("go", "");
  await sweep.wait();
  expect(await sweep.results()).toMatchObject([
    {
      item: 1,
      columns: { input: "stale" },
      attempts: 2,
      state: "completed",
      result: null,
      problem: "missing",
    },
    { item: 2, attempts: 2, result: { attempt: 2 }, problem: null },
    { item: 3, attempts: 1, result: { seed: 18446744073709551617n, loss: Number.NaN } },
  ]);
});

test("a plain job has a result, in a file that is not its submitter's", async () => {
  const me = user({ ALLOT_RESULT: "outer" });
  await me.run(["submit", "--wait", "sh", "-c", `echo '{"loss": 1.50}' >"$ALLOT_RESULT"`]);
  expect((await me.run(["results", "1"])).stdout).toMatch(/^ITEM +loss +STATE.*\nlocal:1 +1\.50 +completed/);
  expect(await me.run(["results", "1", "--sort", "los"])).toMatchObject({
    status: 2,
    stderr: expect.stringContaining('did you mean "loss"?'),
  });
  expect(me.has("outer")).toBe(false);
});

test.each([
  ["", "it is empty"],
  ['{"loss": 0.', 'it is cut short: {"loss": 0.'],
  ['{"a": 1}\n{"a": 2}\n', "it is more than one object"],
  ["{'a': 1}", "it is not JSON"],
  ...["01", "1.", ".5", "--1", "1 2", "nan", "1NaN", "0x10"].map((bad) => [
    `{"a": ${bad}}`,
    "it is not JSON",
  ]),
  ["{1: 2}", "it is not JSON"],
  ["[1]", "it is not an object: [1]"],
  ["\x1b[2J", "it is not JSON: \\u001b[2J"],
  ["{}\0\0\0\0\0", "it is not a text file"],
  [`{"a": ${"[".repeat(5000)}${"]".repeat(5000)}}`, "it is nested more than 100 deep"],
  [`{"a": "${"x".repeat(65_536)}"}`, "it is larger than 64 KiB"],
])("malformed result %# says why", (text, why) => {
  const path = join(scratch(), "result");
  writeFileSync(path, text);
  expect(readResult(path)).toEqual({ result: null, problem: expect.stringContaining(`malformed: ${why}`) });
});

test("a result that is no plain file is not followed or waited for", () => {
  const [pipe, link, directory, real] = ["pipe", "link", "directory", "real"].map((name) =>
    join(scratch(), name),
  );
  execFileSync("mkfifo", [pipe]);
  writeFileSync(real, "{}");
  symlinkSync(real, link);
  mkdirSync(directory);
  for (const path of [pipe, link, directory]) expect(readResult(path).problem).toMatch(/not a plain file$/);
});

test("any JSON reads as JSON.parse reads it, and is written back as it was", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string(), fc.jsonValue()), (value) => {
      const text = JSON.stringify(value);
      expect(typedJsonText(parseTypedJson(text))).toBe(text);
      const asDoubles = (_, each) => (typeof each === "bigint" ? Number(each) : each);
      expect(JSON.stringify(plainObject(parseTypedJson(text)), asDoubles)).toBe(text);
    }),
  );
});

test("numbers stay as they were written, and the JSON is strict", () => {
  const rows = rowsOf(['{"a": 1.0, "b": 1e-07, "c": 18446744073709551617, "d": [NaN], "e": -Infinity}']);
  expect(csvOf(rows)[1].slice(1, 6)).toEqual([
    "1.0",
    "1e-07",
    "18446744073709551617",
    '["NaN"]',
    "-Infinity",
  ]);
  const json = resultsJson(rows, [0]);
  expect(json).toContain('{"a":1.0,"b":1e-07,"c":18446744073709551617,"d":["NaN"],"e":"-Infinity"}');
  expect(JSON.parse(json)).toHaveLength(1);
});

test("no two columns have one name, and no value is lost to another", () => {
  const result = '{"seed": 2, "state": 3, "val": {"loss": 4}, "__proto__": 5}';
  const [header, row] = csvOf(rowsOf([result], { seed: "0", item: "1" }));
  expect(header.slice(0, 8).join()).toBe(
    "item,seed,column.item,result.seed,result.state,val.loss,__proto__,state",
  );
  expect(row.slice(0, 8).join()).toBe("1,0,1,2,3,4,5,completed");
  expect(csvOf(rowsOf(['{"a.b": 1, "a": {"b": 2}}']))[1].slice(1, 3)).toEqual(["1", '{"b":2}']);
  const ownKeys = Array.from({ length: 1001 }, (_, at) => `{"k${at}":1}`);
  expect(csvOf(rowsOf(ownKeys))[2].slice(0, 3)).toEqual(["2", '{"k1":1}', "completed"]);
});

test("formulas stay text in CSV, and controls in a terminal", () => {
  const formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1", "\t1", "\r1"];
  const rows = rowsOf([...formulas, "-1.5e-3", 'a,"b"\n'].map((text) => JSON.stringify({ "=key": text })));
  expect(csvOf(rows).map((row) => row[1])).toEqual([
    ...["=key", ...formulas].map((text) => `'${text}`),
    "-1.5e-3",
    'a,"b"\n',
  ]);
  const loud = rowsOf([JSON.stringify({ "\x1b[2J": "a\nb\u009b\u202e" })]);
  const shown = resultsTable(loud, resultColumns(loud), [0]);
  expect(shown).toMatch(/^ITEM +\\u001b\[2J .*\n1 +a\\nb\\u009b\\u202e .*\n$/);
  expect(resultsJson(loud, [0])).toContain("b\\u009b\\u202e");
});

test("sorting is by value, and a run with no number is never the best", () => {
  const values = ["10", "NaN", null, "9007199254740993", "9e-1", "9007199254740992", "-Infinity", '"n/a"'];
  const columns = resultColumns(rowsOf(values.map((value) => value && `{"loss": ${value}}`)));
  expect(sortedPlaces(columns, "loss")).toEqual([6, 4, 0, 5, 3, 7, 1, 2]);
  expect(sortedPlaces(columns, "-result.loss")).toEqual([3, 5, 0, 4, 6, 7, 1, 2]);
  expect(sortedPlaces(columns, "TIME")).toEqual([...values.keys()]);
});
