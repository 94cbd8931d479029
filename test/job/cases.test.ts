import { expect, test } from "vitest";
import { makeMachine } from "../../scripts/fake-machine.mjs";
import { getJob } from "../../src/index.js";
import { saveSnapshot } from "../../src/job/snapshot.js";
import { scratch } from "../support/allot.js";
import { NO_CLUSTER } from "../support/machine.js";
import { quickenDriver } from "../support/quick-driver.js";
import { DETECT_CASES } from "./support.js";

test.for(DETECT_CASES)("$id", (given) => {
  const made = makeMachine(scratch(), given);
  if (given.nvidia) quickenDriver(made.ALLOT_SYSROOT);
  const env = { ...given.env, ...made, PATH: `${NO_CLUSTER}:${made.PATH}` };
  const job = getJob({ env });
  expect(job, given.why).toMatchObject(given.expect);

  const snapshot = scratch();
  saveSnapshot(snapshot, env);
  expect(getJob({ env: { ALLOT_SYSROOT: snapshot } }), "replayed from a snapshot").toEqual(job);
});
