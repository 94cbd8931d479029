// Lays out, under the given directory, the hardware that each node of slurm.sh declares.
import { join } from "node:path";
import { makeMachine, plainFiles } from "../../../scripts/fake-machine.mjs";

const nodes = { node1: [8, 16000, 4], node2: [8, 32000, 2], node3: [4, 8000, 0] };

for (const [name, [cpus, memoryMiB, count]] of Object.entries(nodes)) {
  const uuid = (_, index) => `GPU-${name.at(-1)}${index}000000-1111-4222-8333-000000000000`;
  makeMachine(join(process.argv[2], name), {
    files: {
      ...plainFiles(cpus),
      "/proc/meminfo": `MemTotal: ${memoryMiB * 1024} kB\n`,
      "/proc/sys/kernel/hostname": `${name}\n`,
    },
    nvidia: count ? { count, uuids: Array.from({ length: count }, uuid) } : undefined,
  });
}
