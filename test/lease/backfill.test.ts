import fc from "fast-check";
import { expect, test } from "vitest";
import { outlook } from "../../src/lease/line/queue-position.js";
import { type Asked, CARDS, type Entry, entriesOf, needOf, simulate, toItsKill } from "./simulation.js";

const ALL = [...Array(CARDS).keys()];
const often = (usual, other) => fc.oneof({ weight: 3, arbitrary: fc.constant(usual) }, other);

/** `varied` requests also choose their cards, take shares, and book CPUs and memory. */
const requests = ({ varied = false, books = varied, early = false }: Record<string, boolean>) =>
  fc.array(
    fc
      .record({
        arrives: fc.nat(12),
        cards: varied ? often(ALL, fc.subarray(ALL, { minLength: 1 })) : fc.constant(ALL),
        gpus: fc.constantFrom(1, 1, 1, 2, CARDS, books ? 0 : 3),
        share: varied ? often(false, fc.boolean()) : fc.constant(false),
        cpus: books ? often(0, fc.nat(8)) : fc.constant(0),
        memoryBytes: books ? often(0, fc.nat(8)) : fc.constant(0),
        seconds: fc.oneof(fc.integer({ min: 1, max: 5 }), fc.integer({ min: 10, max: 30 })),
        limited: often(true, fc.boolean()),
        runs: fc.integer({ min: 1, max: 32 }),
      })
      .map(
        (one): Asked => ({
          ...one,
          gpus: Math.min(one.gpus, one.cards.length),
          runs: early ? Math.min(one.runs, one.seconds + 2) : one.seconds,
        }),
      ),
    { minLength: 4, maxLength: 10, size: "max" },
  );

const startsOf = (entries: Entry[]) => entries.map(({ start }) => start);

test("a request that goes ahead, even if it runs until it is killed, changes no earlier one's start", () => {
  let passes = 0;
  const onPass = (before: Entry[], passer: Entry) => {
    passes++;
    const others = before.filter(({ id, claim }) => id < passer.id || claim);
    const after = (entries) =>
      simulate(entries, { backfills: false, from: passer.start }).slice(0, others.length);
    expect(startsOf(after([...others, toItsKill(passer)]))).toEqual(startsOf(after(others)));
  };
  fc.assert(
    fc.property(requests({ varied: true }), (asked) => void simulate(entriesOf(asked), { onPass })),
    { numRuns: 400 },
  );
  expect(passes).toBeGreaterThan(40);
});

test("with backfill, no one starts later than in a strict line", () => {
  let sooner = 0;
  fc.assert(
    fc.property(requests({}), (asked) => {
      const strict = startsOf(simulate(entriesOf(asked), { backfills: false }));
      startsOf(simulate(entriesOf(asked))).forEach((start, at) => {
        expect(start).toBeLessThanOrEqual(strict[at]);
        if (start < strict[at]) sooner++;
      });
    }),
    { numRuns: 200 },
  );
  expect(sooner).toBeGreaterThan(20);
});

test("a waiter starts by the time that it was first told, however early others end and whoever comes later", () => {
  let promises = 0;
  fc.assert(
    fc.property(requests({ varied: true, books: false, early: true }), (asked) => {
      for (const { arrives, start, promised } of simulate(entriesOf(asked))) {
        expect(start).toBeLessThanOrEqual(promised);
        if (promised > arrives && promised < Infinity) promises++;
      }
    }),
    { numRuns: 200 },
  );
  expect(promises).toBeGreaterThan(100);
});

test("where holders declare no limit, no one is passed", () => {
  const one = {
    arrives: 0,
    cards: ALL,
    gpus: 1,
    share: false,
    cpus: 0,
    memoryBytes: 0,
    seconds: 50,
    runs: 50,
  };
  const line = (limited) => [
    { ...one, limited },
    { ...one, gpus: CARDS, limited: false },
    { ...one, seconds: 5, runs: 5, limited: true },
  ];
  expect(startsOf(simulate(entriesOf(line(false))))).toEqual([0, 50, 100]);
  expect(startsOf(simulate(entriesOf(line(true))))).toEqual([0, 50, 0]);
});

test.each(["cpus", "memoryBytes"])(
  "one that waits for %s is not about to go, even to a request that books none",
  (amount) => {
    const card = needOf({ cards: ALL, gpus: 1, share: false, cpus: 0, memoryBytes: 0 } as Asked);
    const moving = (booked) => {
      const tickets = [
        { id: "0", claim: { gpus: [], within: [], cpuSet: card.cpuSet, [amount]: booked } },
        { id: "1", waiting: true, request: { ...card, [amount]: 5 } },
      ];
      return outlook(card as never, "2", tickets as never, new Map(), 0).moving.map(({ id }) => id);
    };
    expect([moving(3), moving(4)]).toEqual([["1"], []]);
  },
);
