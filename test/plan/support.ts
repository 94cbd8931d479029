import { plan } from "../../src/index.js";
import { machine } from "../support/machine.js";

/** A plan on a made-up machine, under these variables. */
export const planOn = (hardware, env, options = {}) =>
  plan({ ...options, env: { ...machine(hardware), ...env } });

export const each = (planned, key) => planned.tasks.map((task) => task[key]);

/** Sockets of cores with two threads each, numbered as Linux does: all first threads, then all second. */
export function topologyFiles(sockets, cores) {
  const all = sockets * cores;
  const files = {};
  for (let cpu = 0; cpu < 2 * all; cpu++) {
    files[`/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`] =
      `${cpu % all},${(cpu % all) + all}`;
  }
  for (let node = 0; node < sockets; node++) {
    const [first, last] = [node * cores, (node + 1) * cores - 1];
    files[`/sys/devices/system/node/node${node}/cpulist`] = `${first}-${last},${first + all}-${last + all}`;
  }
  return files;
}
