import { truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "vitest";
import { decodeText, MAX_FILE_BYTES, readUserFile } from "../../src/host/user-file.js";
import { scratch } from "../support/allot.js";

const TEXT = "name: “café”\ncpus: 4\n";
const wide = (text) => Buffer.from(text, "utf16le");

test.each([
  ["clean", Buffer.from(TEXT), {}],
  ["a byte-order mark", Buffer.from(`\uFEFF${TEXT}`), { bom: true }],
  ["CRLF from line 2", Buffer.from(TEXT.replace("4\n", "4\r\n")), { crlfLine: 2 }],
  ["CR alone", Buffer.from(TEXT.replaceAll("\n", "\r")), { crlfLine: 1 }],
  ["UTF-16LE", wide(`\uFEFF${TEXT}`), { encoding: "utf-16le", bom: true }],
  ["UTF-16BE", wide(`\uFEFF${TEXT}`).swap16(), { encoding: "utf-16be", bom: true }],
  ["UTF-16LE with no mark", wide(TEXT), { encoding: "utf-16le" }],
  ["UTF-16BE with no mark", wide(TEXT).swap16(), { encoding: "utf-16be" }],
  ["Windows-1252", Buffer.from("name: \x93caf\xe9\x94\ncpus: 4\n", "latin1"), { encoding: "windows-1252" }],
])("%s gives the same text, and says how it was saved", (_, bytes, how) => {
  expect(decodeText(bytes)).toEqual({ text: TEXT, encoding: "utf-8", bom: false, crlfLine: null, ...how });
});

test("a CR inside a line is kept", () => {
  expect(decodeText("printf 'a\rb'\n").text).toBe("printf 'a\rb'\n");
});

test("what cannot be read is refused with the cause", () => {
  const dir = scratch();
  writeFileSync(join(dir, "packed"), gzipSync(TEXT));
  writeFileSync(join(dir, "huge"), "");
  truncateSync(join(dir, "huge"), MAX_FILE_BYTES + 1);
  expect(() => readUserFile(join(dir, "none"))).toThrow(/none does not exist/);
  expect(() => readUserFile(dir)).toThrow(/is a directory/);
  expect(() => readUserFile(join(dir, "packed"))).toThrow(/packed is not a text file/);
  expect(() => readUserFile(join(dir, "huge"))).toThrow(/larger than 4 MiB/);
  expect(() => readUserFile("/dev/zero")).toThrow(/larger than 4 MiB/);
});
