import { expect, test } from "vitest";
import { readCsv } from "../../src/submit/sweep/csv.js";

test.each([
  ["header", `a${",".repeat(200_000)}\n1\n`, 1],
  ["row", `a,b\n5" disk,2\n${",".repeat(100_000)}\n`, 3],
])("a %s of too many columns is refused", (_, text, line) => {
  expect(() => readCsv(text, "a.csv", ["a"])).toThrow(`a.csv, line ${line} has more than 100000 columns`);
});

test("commas inside quotes are no columns", () => {
  const commas = ",".repeat(100_001);
  expect(readCsv(`a,b\n1, "x""${commas}"\n`, "a.csv", ["a"]).entries[0].cells.b).toBe(`x"${commas}`);
});

test("a header of over a megabyte is counted in full", () => {
  const header = Array.from({ length: 1100 }, (_, at) => `c${at}`.padEnd(1000, "x")).join();
  const text = `a,${header}\n${"1,".repeat(1101)}1\n`;
  expect(() => readCsv(text, "a.csv", ["a"])).toThrow("has 1102 values, but the header has 1101");
});
