import { join } from "node:path";
import { describe, test } from "vitest";
import { expectToRunWhenDue, frozen, RELEASES } from "../released/support.js";
import { ROOT } from "../support/allot.js";

describe.each(RELEASES)("queued on Slurm by %s", (release) => {
  const fixtures = frozen(release, "queued").filter((each) => JSON.stringify(each).includes("@EXE_DIR@"));
  test.each(fixtures)("$title runs with today's executable", async (fixture) => {
    await expectToRunWhenDue(fixture, join(ROOT, "dist-exe"));
  });
});
