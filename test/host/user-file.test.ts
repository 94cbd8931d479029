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
  ["UTF-16LE", wide(`\uFEFF${TEXT}`), { encoding: "utf-16", bom: true }],
  ["UTF-16BE", wide(`\uFEFF${TEXT}`).swap16(), { encoding: "utf-16", bom: true }],
  ["UTF-16LE with no mark", wide(TEXT), { encoding: "utf-16" }],
  ["UTF-16BE with no mark", wide(TEXT).swap16(), { encoding: "utf-16" }],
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

test.each([
  ["first", "Jos\xc3\xa9\ncaf\xe9\n", "José\ncafé\n"],
  ["last", "caf\xe9\r\nJos\xc3\xa9", "café\nJosé"],
  ["behind a mark", "\xef\xbb\xbfJos\xc3\xa9\ncaf\xe9\n", "José\ncafé\n"],
  ["after a line with a mark", "\xef\xbb\xbfcaf\xe9\nJos\xc3\xa9\n", "café\nJosé\n"],
])("a stray byte leaves a UTF-8 line that comes %s as it is", (_, bytes, text) => {
  expect(decodeText(Buffer.from(bytes, "latin1")).text).toBe(text);
});

test.each(["M\xfcller\nStra\xdfe\n", "5 \xb5m\n", "# \xe0 faire\n", "\xabCAF\xc9\xbb\n"])(
  "%j is Latin-1, however short",
  (text) => {
    expect(decodeText(Buffer.from(text, "latin1")).text).toBe(text);
  },
);

test("a list with NULs between its names is not taken for UTF-16", () => {
  expect(() => decodeText(Buffer.from("a.txt\0b.txt\0"))).toThrow(/not a text file/);
});

test("bytes that have no letter stay different from each other", () => {
  const text = "a\x81\na\x8d\na\x90\n";
  expect(decodeText(Buffer.from(text, "latin1")).text).toBe(text);
});
