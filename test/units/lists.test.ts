import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseHostList, parseRunLengths, sameHost } from "../../src/units/host-list.js";
import { formatIdList, parseIdList } from "../../src/units/id-list.js";

const noise = fc.string({ unit: fc.constantFrom(..."0123-,[]()xn \n"), maxLength: 14 });

describe("id lists", () => {
  test("any set of ids comes back from its text, in whatever order the parts stand", () => {
    fc.assert(
      fc.property(fc.uniqueArray(fc.nat(300)), (ids) => {
        const text = formatIdList(ids);
        const sorted = ids.toSorted((a, b) => a - b);
        expect(parseIdList(`${text}\n`)).toEqual(sorted);
        expect(parseIdList(text.split(",").reverse().join(","))).toEqual(sorted);
      }),
    );
  });

  test("noise gives sorted distinct ids, or nothing", () => {
    fc.assert(
      fc.property(noise, (text) =>
        (parseIdList(text) ?? []).every(
          (id, at, ids) => Number.isInteger(id) && (at === 0 || id > ids[at - 1]),
        ),
      ),
    );
  });

  test.each(["3-1", "1,,2", "a", "-1", "0-99999999999", "1-2-3"])("%s is malformed", (text) => {
    expect(parseIdList(text)).toBeUndefined();
  });

  test("overlapping ranges count once", () => expect(parseIdList("0-3,2-5,1")).toEqual([0, 1, 2, 3, 4, 5]));
});

describe("host lists", () => {
  const range = fc.record({
    first: fc.nat(120),
    length: fc.integer({ min: 1, max: 4 }),
    width: fc.integer({ min: 1, max: 4 }),
  });
  const group = fc.record({
    prefix: fc.stringMatching(/^[a-z][a-z\d.-]{0,5}$/),
    ranges: fc.array(range, { minLength: 1, maxLength: 3 }),
    suffix: fc.constantFrom("", "-ib"),
  });

  test("expand in order, with their padding", () => {
    fc.assert(
      fc.property(fc.array(group, { minLength: 1, maxLength: 4 }), (groups) => {
        const numbers = ({ first, length, width }) =>
          Array.from({ length }, (_, at) => `${first + at}`.padStart(width, "0"));
        const written = (one) => [...new Set([numbers(one)[0], numbers(one).at(-1)])].join("-");
        const text = groups
          .map(({ prefix, ranges, suffix }) => `${prefix}[${ranges.map(written)}]${suffix}`)
          .join(",");
        const names = groups.flatMap(({ prefix, ranges, suffix }) =>
          ranges.flatMap(numbers).map((n) => prefix + n + suffix),
        );
        expect(parseHostList(text)).toEqual(names);
      }),
    );
  });

  test("noise gives plain names, or nothing", () => {
    fc.assert(
      fc.property(
        noise,
        (text) =>
          /\d{4}/.test(text) || (parseHostList(text) ?? []).every((name) => /^[^[\],\s]+$/.test(name)),
      ),
    );
  });

  test("several brackets multiply", () =>
    expect(parseHostList("r[1-2]n[8,9]")).toEqual(["r1n8", "r1n9", "r2n8", "r2n9"]));

  test.each(["", "n[1-", "n]", "n[]", "n[3-1]", "n[a]", "n[[1]]"])("%j is malformed", (text) => {
    expect(parseHostList(text)).toBeUndefined();
  });

  test.each(["n[0-1000000]", "a[1-9999]b[1-9999]c[1-9999]", "n[1-999999999999999]"])(
    "%s is refused",
    (text) => {
      expect(() => parseHostList(text)).toThrow(/more than 1000000 hosts/);
    },
  );

  test("run lengths expand to a count for each node", () => {
    const runs = fc.array(fc.tuple(fc.nat(512), fc.integer({ min: 1, max: 9 })), { minLength: 1 });
    fc.assert(
      fc.property(runs, (pairs) => {
        const text = pairs.map(([value, times]) => (times > 1 ? `${value}(x${times})` : value)).join(",");
        expect(parseRunLengths(text)).toEqual(pairs.flatMap(([value, times]) => Array(times).fill(value)));
      }),
    );
    expect(parseRunLengths("2(x99999999999)")).toBeUndefined();
  });

  test.each([
    ["node1", "NODE1.hpc.example", true],
    ["node1", "node10", false],
    ["node1.a.example", "node1.b.example", false],
    ["10", "10.0.0.1", false],
  ])("%s and %s are one host: %s", (a, b, same) => expect(sameHost(a, b)).toBe(same));
});
