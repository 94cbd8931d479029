import { join } from "node:path";
import { describe, test } from "vitest";
import { standIns } from "../submit/support.js";
import { ROOT } from "../support/allot.js";
import { expectToRunWhenDue, frozen, RELEASES } from "./support.js";

describe.each(RELEASES)("queued on Slurm by %s", (release) => {
  test.each(frozen(release, "queued"))("$title runs after an upgrade", async (fixture) => {
    // `npm test` builds no executable; test/package runs these with the real one.
    const exe = standIns({
      "allot-bin": `exec '${process.execPath}' '${join(ROOT, "dist/allot.cjs")}' "$@"`,
    });
    await expectToRunWhenDue(fixture, exe.here);
  });
});
