// The whole of `allot cluster`, from its start to its last line, over stand-in clients that print at once.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { makeCluster, SCHEDULERS } from "../../scripts/fake-cluster.mjs";
import { ALLOT, ENV, race, run, scratch } from "../measure.mjs";

export default function cluster() {
  const dir = join(scratch(), "clients");
  return SCHEDULERS.flatMap((scheduler) => {
    const [small, large] = [10_000, 100_000].map((count) => {
      const env = { ...ENV, ...makeCluster(dir, scheduler, count) };
      const { partitions } = JSON.parse(run([ALLOT, "cluster", "--json"], { env }).stdout);
      const seen = partitions
        .flatMap(({ nodeKinds }) => nodeKinds)
        .reduce((all, kind) => all + kind.count, 0);
      if (seen !== count) throw new Error(`allot saw ${seen} of ${count} ${scheduler} nodes`);
      const { time } = race({ time: [ALLOT, "cluster"] }, count > 10_000 ? 3 : 9, { env });
      rmSync(dir, { recursive: true });
      return time;
    });
    return [
      {
        work: `${scheduler}, 10,000 nodes`,
        measured: `${small.toFixed(0)} ms`,
        guard: "300 ms",
        holds: small <= 300,
      },
      {
        work: `${scheduler}, 100,000 nodes`,
        measured: `${large.toFixed(0)} ms, ${(large / small).toFixed(1)}× as long`,
        guard: "10×",
        holds: large <= 10 * small,
      },
    ];
  });
}
