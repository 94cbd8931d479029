import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { makeMachine } from "../../scripts/fake-machine.mjs";
import { getJob } from "../../src/index.js";
import { saveSnapshot } from "../../src/job/snapshot.js";
import { scratch } from "../support/allot.js";

const cases = JSON.parse(readFileSync(new URL("../cases/detect.json", import.meta.url), "utf8"));

test.for(cases)("$id", (given) => {
  // One case makes allot ask scontrol, which waits long for a cluster that is not there.
  const env = { ALLOT_PROBE_SECONDS: "2", ...given.env, ...makeMachine(scratch(), given) };
  const job = getJob({ env });
  expect(job, given.why).toMatchObject(given.expect);

  const snapshot = scratch();
  saveSnapshot(snapshot, env);
  expect(getJob({ env: { ALLOT_SYSROOT: snapshot } }), "replayed from a snapshot").toEqual(job);
});
