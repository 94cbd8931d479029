import { expect, test } from "vitest";
import { countGpus } from "../../src/schedulers/kubernetes/count/count.js";
import { parseQuantity } from "../../src/schedulers/kubernetes/quantity.js";
import recorded from "../cases/kubernetes-quantities.json";

test.each([
  ["3k", 3_000_000n],
  ["2000m", 2000n],
  ["1e3", 1_000_000n],
  ["1E", 10n ** 21n],
  ["1.5Gi", 1_610_612_736_000n],
  ["0.1Gi", 107_374_182_400n],
  ["1n", 1n],
  ["1.0005", 1001n],
  ["Gi", 0n],
  ["100Ei", 9_223_372_036_854_775_807_000n],
  [1.5, 1500n],
])("%s is %s thousandths", (text, milli) => {
  expect(parseQuantity(text)).toBe(milli);
});

test.each(["1e999999999", "9".repeat(1e6), "1,5", true, [1]])("what is absurd is refused (%#)", (value) => {
  expect(() => parseQuantity(value)).toThrow(/not a Kubernetes quantity/);
});

test.each(recorded.cases)("$resources is read as the API server read it", ({ resources, job }) => {
  if (job.stored) {
    for (const [side, list] of Object.entries(resources)) {
      for (const [name, typed] of Object.entries(list)) {
        expect(parseQuantity(typed)).toBe(parseQuantity(job.stored[side][name]));
      }
    }
    expect(countGpus(resources).notes.join()).not.toMatch(/refuses/);
  } else if (/BadRequest|greater than or equal to 0/.test(job.error)) {
    expect(() => countGpus(resources)).toThrow(/not a Kubernetes quantity|negative|no field/);
  } else {
    // Well-formed but invalid: it is still counted, and the fault is noted.
    expect(countGpus(resources).notes.join()).toMatch(/the API server refuses/);
  }
});
