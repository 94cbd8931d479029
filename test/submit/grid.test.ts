import { join, relative } from "node:path";
import { expect, test } from "vitest";
import { submitCommand } from "../../src/cli/commands/submit.js";
import { parseCall } from "../../src/cli/parse.js";
import { specOfCall } from "../../src/cli/submit-call.js";
import { prepare } from "../../src/submit/prepare.js";
import { outputPath } from "../../src/submit/record/output-path.js";
import { specOfOptions } from "../../src/submit/submit.js";
import { parseGrid } from "../../src/submit/sweep/grid.js";
import { fillTemplate } from "../../src/submit/sweep/template.js";
import { user } from "./support.js";

/** What a command line would submit. In it, FILE is a file with this ending and text, and OUT/ a directory. */
async function planned(line, [ending, text] = ["txt", ""]) {
  const me = user();
  me.write(`items.${ending}`, text);
  const words = line
    .split(" ")
    .map((word) => word.replace("FILE", join(me.cwd, `items.${ending}`)).replace("OUT", me.cwd));
  const call = parseCall("submit", submitCommand, ["--to", "local", ...words], me.env);
  const { spec, record, notes } = await prepare(await specOfCall(call));
  const { entries } = spec.sweep;
  return {
    commands: entries.map((entry) => fillTemplate(record.command, entry).join(" ")),
    outputs: entries.map((_, at) => relative(me.cwd, outputPath(record, "7", at + 1))),
    notes: notes.join("\n"),
  };
}

test.each([
  ["1e-3,1.0,007", ["1e-3", "1.0", "007"]],
  ["0..2,9", ["0", "1", "2", "9"]],
  ["1..-1", ["1", "0", "-1"]],
  ["08..10", ["08", "09", "10"]],
  ["0..10..4", ["0", "4", "8"]],
  ["9007199254740992..9007199254740993", ["9007199254740992", "9007199254740993"]],
  ["../a,..,a..b,x=y", ["../a", "..", "a..b", "x=y"]],
  ["[1,[2,3]],(4,5),a\\,b,c\\d", ["[1,[2,3]]", "(4,5)", "a,b", "c\\d"]],
  [":(,b", [":(", "b"]],
])("the values of %s", (typed, values) => {
  expect(parseGrid([`x=${typed}`])).toEqual([["x", values]]);
});

test.each([
  ["--grid a=1,2 --grid b=x,y run {a}{b}", undefined, ["run 1x", "run 1y", "run 2x", "run 2y"]],
  ["--each FILE --grid s=0..1 run {s}", ["txt", "s\nq\n"], ["run 0 s", "run 1 s", "run 0 q", "run 1 q"]],
  ["--each FILE --grid s=0..1 run {} {s}", ["txt", "p\n"], ["run p 0", "run p 1"]],
  ["--each FILE --grid s=0..1 run {m} {s}", ["txt", "m,n\np,1\n"], ["run p 0", "run p 1"]],
  ["--each FILE --grid s=0..1 run {m} {s}", ["jsonl", '{"m": 1.0}\n'], ["run 1.0 0", "run 1.0 1"]],
  ["--each FILE run {a} {b}", ["csv", "a;b\n1.234,5;1\n2.500;2\n"], ["run 1234.5 1", "run 2500 2"]],
  ["--each FILE run {a} {b}", ["csv", 'a;b\n0,1;"2.500"\n"0,2";0.125\n'], ["run 0.1 2.500", "run 0,2 0.125"]],
  ["--each FILE run {a} {b}", ["csv", "a;b\n0,1;2.500e3\nTotal;1\n"], ["run 0.1 2.500e3", "run Total 1"]],
  ["--each FILE run {a}", ["csv", "a;b\n0,1;x\n0,1,2;y\n"], ["run 0,1", "run 0,1,2"]],
  ["--each FILE run {a} {b}", ["csv", "a;b\n0.1;2.500\n"], ["run 0.1 2.500"]],
])("%s with %j", async (line, file, commands) => {
  expect((await planned(line, file)).commands).toEqual(commands);
});

test.each([
  ["--grid a run", undefined, /--grid cannot be "a"/],
  ["--grid a=1,,2 run {a}", undefined, /has an empty value/],
  ["--grid =1 run", undefined, /"" cannot be a name/],
  ["--grid a=0.1..0.5 run {a}", undefined, /"0.1..0.5" is not a range of whole numbers/],
  ["--grid a=1...3 run {a}", undefined, /is not a range/],
  ["--grid a=1..3..0 run {a}", undefined, /is not a range/],
  ["--grid a=1 --grid a=2 run {a}", undefined, /has a twice/],
  ["--grid a=0..99999999999999999999 run {a}", undefined, /more than 100000 items/],
  ["--grid a=1..400 --grid b=1..400 run {a}", undefined, /more than 100000 items/],
  ["--grid seed=1 run {sead}", undefined, /the grid has no column \{sead\}/],
  ["--grid a=1;x sh -c echo_{a}", undefined, /would be run as code/],
  ["--each FILE --grid a=1 run {a} {b}", ["csv", "a,b\n1,2\n"], /a is both in the grid and a column/],
  ["--each FILE --grid s=1 run {s}", ["csv", "a,b\n1,2\n"], /uses no column of/],
  ["--each FILE --each FILE run", ["txt", "a\n"], /--each is given twice/],
  ["--each FILE run {b}", ["csv", "a;b\n0,1;2.500\n"], /line 2: b is 2.500, whose point may mark thousands/],
  ["--each FILE run {a}", ["csv", 'a;b\nauto;"2.500"\n0,5;1\n2.500;1\n'], /line 4: a is 2.500/],
  ["--grid a=1,2 --grid b=1,2 --output OUT/{a} run {a}{b}", undefined, /items 1 and 2 would both write to/],
  ["--grid a=x/y,x_y --output OUT/{a} run {a}", undefined, /items 1 and 2 would both write to/],
  [`--grid a=${"x".repeat(300)} --output OUT/{a} run {a}`, undefined, /too long for a file's name/],
])("refusal %#", async (line, file, words) => {
  await expect(planned(line, file)).rejects.toThrow(words);
});

test.each([
  ["{lr}/{index:2}.log", ["1e-3/01.log", "0.5/02.log"], ""],
  ["{name}/x", ["__/x", "a_b{index}/x"], '".." is written "__"'],
  ["{lr}/", ["1e-3/allot-7_1.out", "0.5/allot-7_2.out"], ""],
  ["{id}.log", ["7_1.log", "7_2.log"], "{id} is allot's own"],
  ["{lrr}.log", ["{lrr}_1.log", "{lrr}_2.log"], "did you mean {lr}?"],
])("--output %s", async (output, outputs, note) => {
  const file = ["csv", "LR,name,id\n1e-3,..,p\n0.5,a/b{index},q\n"];
  expect(await planned(`--each FILE --output OUT/${output} run {lr}`, file)).toMatchObject({
    outputs,
    notes: expect.stringContaining(note),
  });
});

test.each([
  ["tsv", "a\tb\n0,1\tx\n"],
  ["csv", '"a";"b"\n"0,1";"x"\n'],
  ["csv", "a;b\n2\u00a0500;x\n"],
])("a number that stays as a spreadsheet wrote it gets a note: %s %j", async (...file) => {
  expect((await planned("--each FILE run {a}", file)).notes).toMatch(/line 2: a is .* passed as it is/);
});

test("the library's grid gives a request's function the caller's own values", async () => {
  const { env, cwd } = user();
  const seen = [];
  const request = (item) => ({ cpus: seen.push(item) });
  const options = { each: ["f"], grid: { n: [1, 2], on: [true] }, request, to: "local", env, cwd };
  const { spec } = await specOfOptions(["run", "{n}", "{on}"], options);
  expect(seen).toEqual([1, 2].map((n) => ({ input: "f", n, on: true })));
  expect(spec.requests.map(({ fields }) => fields.cpus)).toEqual([1, 2]);
  expect(fillTemplate(spec.command, spec.sweep.entries[1])).toEqual(["run", "2", "true", "f"]);
  for (const grid of [{}, { n: "12" }, [[1]], { n: [] }, { n: [undefined] }])
    await expect(specOfOptions(["run", "{n}"], { grid, env })).rejects.toThrow(/grid/);
});
