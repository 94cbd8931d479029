import { join } from "node:path";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { BASE_PATH, scratch } from "./allot.js";

/** The variables that select a made-up machine, with a lease directory of its own. */
export function machine({
  cpus = 64,
  gpus = 0,
  files = {},
  nvidia = gpus ? { count: gpus } : undefined,
} = {}) {
  const root = scratch();
  makeMachine(root, { files: { ...plainFiles(cpus), ...files }, nvidia });
  return { ALLOT_SYSROOT: root, ALLOT_LEASE_DIR: join(root, "leases"), PATH: `${root}/bin:${BASE_PATH}` };
}
