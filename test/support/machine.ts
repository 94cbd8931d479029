import { join } from "node:path";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { BASE_PATH, ROOT, scratch } from "./allot.js";
import { quickenDriver } from "./quick-driver.js";

/** Comes before the real schedulers' programs on a made-up machine's PATH. */
export const NO_CLUSTER = join(ROOT, "test/support/bin");

/** The variables that select a made-up machine, with a lease directory of its own. */
export function machine({
  cpus = 64,
  gpus = 0,
  files = {},
  nvidia = gpus ? { count: gpus } : undefined,
} = {}) {
  const root = scratch();
  makeMachine(root, { files: { ...plainFiles(cpus), ...files }, nvidia });
  if (nvidia) quickenDriver(root);
  return {
    ALLOT_SYSROOT: root,
    ALLOT_LEASE_DIR: join(root, "leases"),
    PATH: `${root}/bin:${NO_CLUSTER}:${BASE_PATH}`,
  };
}
