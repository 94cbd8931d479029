import fc from "fast-check";
import { expect, test } from "vitest";
import {
  learnedMemory,
  memoryAfterShortage,
  SAMPLES_KEPT,
  type Sample,
} from "../../src/submit/sizing/rule.js";

const MiB = 2 ** 20;
const GiB = 2 ** 30;
const ran = (...mib: number[]): Sample[] => mib.map((each) => ({ bytes: each * MiB, lowerBound: false }));
const killed = (mib: number): Sample => ({ bytes: mib * MiB, lowerBound: true });

const size = fc.integer({ min: 1, max: 64 * GiB });
const sample = fc.record({ bytes: size, lowerBound: fc.boolean() });
const samples = fc.array(sample, { maxLength: SAMPLES_KEPT - 1, size: "max" });

test("the margin is wide after a few unlike runs, and narrows with more", () => {
  // 1001 × 1.1 + 64, and then 8 × 300 / 3 or 8 × 300 / 30.
  expect(learnedMemory(ran(1001, 1001, 1001), 32 * GiB)?.bytes).toBe(1166 * MiB);
  expect(learnedMemory(ran(701, 1001, 5), 32 * GiB)).toEqual({
    bytes: 1966 * MiB,
    runs: 3,
    largestBytes: 1001 * MiB,
  });
  expect(learnedMemory(ran(1001, ...Array(29).fill(701)), 32 * GiB)?.bytes).toBe(1246 * MiB);
});

test("small work leaves room in its job for its supervisor", () => {
  expect(learnedMemory(ran(30, 30, 30), GiB)?.bytes).toBe(158 * MiB);
});

test("nothing is learned from two runs, however many were killed, or at the ceiling", () => {
  expect(learnedMemory([...ran(100, 100), killed(100), killed(100), killed(100)], 32 * GiB)).toBeUndefined();
  expect(learnedMemory(ran(1001, 1001, 1001), 1166 * MiB)).toBeUndefined();
});

test("a learned amount is whole MiB, above all that was seen and under the ceiling", () => {
  fc.assert(
    fc.property(samples, fc.integer({ min: 1, max: 256 * GiB }), (seen, ceiling) => {
      const learned = learnedMemory(seen, ceiling);
      fc.pre(learned !== undefined);
      expect(learned.bytes % MiB).toBe(0);
      expect(learned.largestBytes).toBe(Math.max(...seen.map(({ bytes }) => bytes)));
      expect(learned.bytes).toBeGreaterThan(learned.largestBytes);
      expect(learned.bytes).toBeLessThan(ceiling);
    }),
  );
});

test("a killed run never lowers the amount, and is not counted as a run", () => {
  fc.assert(
    fc.property(samples, size, (seen, bytes) => {
      const before = learnedMemory(seen, Infinity);
      const after = learnedMemory([...seen, { bytes, lowerBound: true }], Infinity);
      expect(after?.runs).toBe(before?.runs);
      if (before) expect(after?.bytes).toBeGreaterThanOrEqual(Math.max(before.bytes, bytes));
    }),
  );
});

test("samples older than those kept change nothing", () => {
  const kept = fc.array(sample, { minLength: SAMPLES_KEPT, maxLength: SAMPLES_KEPT });
  fc.assert(
    fc.property(kept, size, (recent, given) => {
      const all = [...ran(1_000_000), ...recent];
      expect(learnedMemory(all, Infinity)).toEqual(learnedMemory(recent, Infinity));
      expect(memoryAfterShortage(given, all, Infinity)).toBe(memoryAfterShortage(given, recent, Infinity));
    }),
  );
});

test("after a shortage comes twice as much, or what other runs have since needed", () => {
  expect(memoryAfterShortage(GiB, [...ran(800, 800, 800), killed(1024)], 32 * GiB)).toBe(2 * GiB);
  expect(memoryAfterShortage(GiB, ran(800, 800, 5001), 32 * GiB)).toBe(5502 * MiB);
});

test("each shortage brings at least a quarter more, up to the ceiling and no further", () => {
  fc.assert(
    fc.property(size, samples, size, (given, seen, room) => {
      const ceiling = given + room;
      const next = memoryAfterShortage(given, seen, ceiling);
      expect(next).toBeGreaterThanOrEqual(Math.min(given * 1.25, ceiling));
      expect(next).toBeLessThanOrEqual(ceiling);
    }),
  );
});
