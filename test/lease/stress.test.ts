import { expect, test } from "vitest";
import { contest } from "./referee.js";

test("contenders that are killed at random get no card twice, and all are served", async () => {
  const { faults, grants, kills } = await contest({ crowd: 12, total: 24 });
  expect(faults).toEqual([]);
  expect(grants).toBeGreaterThan(12);
  expect(kills).toBeGreaterThan(3);
});
