import { writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { table } from "../../src/cli/output.js";
import { ALLOT, allot, exec, scratch } from "../support/allot.js";

const TEXT = "a\x1b[2J\x9b1m\r\u202eb";

test.each([
  ["a CSV header", ["submit", "--to", "local", "--each", "items.csv", "echo", "{other}"]],
  ["a missing command", ["run", TEXT]],
  ["an output's name", ["submit", "--to", "local", "--output", `items.csv/${TEXT}`, "true"]],
])("%s reaches the terminal as text", async (_, args) => {
  const cwd = scratch();
  writeFileSync(`${cwd}/items.csv`, `${TEXT.replace("\r", "")},c\n1,2\n`);
  const { stderr } = await allot(args, { cwd });
  expect(stderr).toMatch(/a\\u001b\[2J\\u009b1m.*\\u202eb/);
  expect(stderr.replaceAll("\n", "")).not.toMatch(/[\p{Cc}\p{Bidi_Control}]/u);
});

test("a table holds nothing that reorders or breaks its line, and keeps the joiners of real words", () => {
  expect(table([["a\u202eb\u2066c\u2028d\x1be", "می\u200cرود"]])).toBe("a b c d e  می\u200cرود\n");
});

test("submit names a directory that is not UTF-8 as the cause, and its hint works", async () => {
  const script = `mkdir $'caf\\xe9' && cd caf* && "$0" submit --to local true
    ln -s "$PWD" ~/job && cd ~/job && "$0" submit --to local --wait -- sh -c 'echo ran >result' && cat ../caf*/result`;
  const { stdout, stderr } = await exec("bash", ["-c", script, ALLOT]);
  expect(stderr).toMatch(/has a name that is not UTF-8\n.*ln -s "\$PWD" ~\/job && cd ~\/job/);
  expect(stdout).toMatch(/ran\n$/);
});
