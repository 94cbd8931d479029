import fc from "fast-check";
import { expect, test } from "vitest";
import { stringify } from "yaml";
import { parseDocuments } from "../../src/request/documents.js";

const DATA = { time: "02:00:00", cpus: 4, extra: { account: "007" } };

test.each([
  ["YAML", "time: 02:00:00 # two hours\ncpus:\t4\nextra:\n  account: 007\n"],
  ["YAML 1.1", "%YAML 1.1\n---\ntime: 02:00:00\ncpus: 4\nextra: {account: 007}\n---\n"],
  ["YAML indented by tabs", "time: 02:00:00\ncpus: 4\nextra:\n\taccount: '007'\n"],
  ["YAML that looks like JSON", "{time: '02:00:00', cpus: 4, extra: {account: 007}}"],
  ["YAML with a merge", "<<: {cpus: 1, time: '02:00:00'}\ncpus: 4\nextra: {account: 007}"],
  ["JSON", `\uFEFF${JSON.stringify(DATA, null, "\t").replaceAll("\n", "\r\n")}`],
  [
    "JSON with comments",
    '// a\n{"time": "02:00:00", /* b */ "cpus": 4.0, "extra": {"account": "007",},} # c',
  ],
  ["TOML", '# a\ntime = 02:00:00\ncpus\t= 4 # b\n[extra]\naccount = "007"\n'],
])("%s", (_, text) => {
  expect(parseDocuments(text)).toEqual([DATA]);
});

test("several documents", () => {
  for (const text of ["---\na: 1\n---\n# none\n---\na: 2", '{"a":1}\n{"a":2}', '{"a":1}\n---\n{"a":2}']) {
    expect(parseDocuments(text)).toEqual([{ a: 1 }, { a: 2 }]);
  }
  expect(parseDocuments("# nothing\n")).toEqual([]);
});

test("any data comes back from its JSON and its YAML", () => {
  fc.assert(
    fc.property(fc.jsonValue(), (value) => {
      const json = JSON.stringify({ value });
      fc.pre(!json.includes('"<<"'));
      expect(JSON.stringify(parseDocuments(json))).toBe(`[${json}]`);
      expect(JSON.stringify(parseDocuments(stringify(JSON.parse(json))))).toBe(`[${json}]`);
    }),
  );
});

const bomb = Array.from({ length: 9 }, (_, n) => `a${n + 1}: &a${n + 1} [${`*a${n},`.repeat(9)}]`).join("\n");

test.each([
  ["a: 1\nb: 2\na: 3", /line 3: the key "a" is given twice/],
  ['{"a": 1,\n"a": 2}', /line 2: the key "a" is given twice/],
  ['{"a": 1\n"b": 2}', /line 2: expected a comma/],
  ['{"a": [1,', /the text ends/],
  ["a:\n  b: 1\n\tc: 2", /line 3: a tab/],
  ["a: 1\nb: [1\nc: 2", /line 3: not valid YAML/],
  ["a: {{ .Values.gpus }}", /line 1: a key is a list or a map/],
  ["a: &a [*a]", /no anchor before it/],
  ["cpus = 4\nmemory = 16G", /line 2: not valid TOML/],
  [`a0: &a0 x\n${bomb}`, /aliases stand for more than/],
  ["[".repeat(1e6), /more than 100 levels/],
  [`a: ${"{a: ".repeat(1e5)}`, /more than 100 levels/],
  ["- ".repeat(1e5), /more than 100 levels/],
  [`a = ${"[".repeat(1e5)}`, /more than 100 levels/],
  [`${"a.".repeat(200)}a = 1`, /more than 100 levels/],
  ["a: 1\n".repeat(1e6), /larger than 4 MiB/],
])("bad text %# is refused with its place and cause", (text, message) => {
  expect(() => parseDocuments(text)).toThrow(message);
});
