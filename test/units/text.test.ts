import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { decodeExactly } from "../../src/units/bytes.js";
import { formatMemory, parseMemory } from "../../src/units/memory.js";
import { shellLine } from "../../src/units/shell.js";
import { formatTime, parseTime } from "../../src/units/time.js";

test("any bytes reach a shell's command as they were", () => {
  const byte = fc.oneof(fc.integer({ min: 1, max: 255 }), fc.constantFrom(...Buffer.from("'\"\\$`\né€")));
  const words = fc.sample(fc.array(byte, { maxLength: 12 }), 200).map((bytes) => Buffer.from(bytes));
  words.push(Buffer.from("𐂀 has a low surrogate in the raw range, and \ufffd is text"));
  const printed = execFileSync("sh", ["-c", `printf '%s\\0' ${shellLine(words.map(decodeExactly))}`]);
  expect(printed).toEqual(Buffer.concat(words.flatMap((word) => [word, Buffer.of(0)])));
});

test("sizes and times come back from their text", () => {
  fc.assert(
    fc.property(
      fc.nat(2 ** 30),
      fc.nat(2),
      (amount, power) => parseMemory(formatMemory(amount * 1024 ** power)) === amount * 1024 ** power,
    ),
  );
  fc.assert(fc.property(fc.nat(10 ** 8), (seconds) => parseTime(formatTime(seconds)) === seconds));
});
