// What the meter costs beside a job, and how close it comes to what the job is known to hold.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ALLOT, ENV, run, scratch } from "../measure.mjs";
import { within } from "../peers.mjs";

const [SETTLE_SECONDS, WATCH_SECONDS] = [10, 40];
const holds = (mebibytes) => `vec($held, (${mebibytes} << 20) - 1, 8) = 1`;

export default async function meter() {
  const seconds = SETTLE_SECONDS + WATCH_SECONDS + 2;
  const spike = await metered(`sleep ${seconds}; ${holds(300)}`);
  const forked = await metered(
    `${holds(1000)}; for (1..7) { fork or sleep ${seconds}, exit } 1 while wait > 0`,
  );
  const error = ({ memoryBytes }, mebibytes) => 100 * Math.abs(memoryBytes / 2 ** 20 / mebibytes - 1);
  return [
    within("all of allot beside a job of one process", spike.percent, 1, "% of a core"),
    within("the same beside 8 processes that share 1000 MiB", forked.percent, 1, "% of a core"),
    within("the error for a spike of 300 MiB at the moment of exit", error(spike, 300), 10, "%"),
    within("the error for those 8 processes", error(forked, 1000), 10, "%"),
  ];
}

/** On the local queue, where the dispatcher is the meter. */
async function metered(code) {
  const root = scratch();
  const options = { cwd: root, env: { ...ENV, XDG_STATE_HOME: root, ALLOT_LEASE_DIR: join(root, "leases") } };
  run([ALLOT, "submit", "--to", "local", "--", "perl", "-e", code], options);
  const { pid } = JSON.parse(readFileSync(join(root, "allot/ids/local-1/dispatcher.json"), "utf8"));
  const ticks = () => {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
    return Number(fields[11]) + Number(fields[12]);
  };
  await sleep(SETTLE_SECONDS * 1000);
  const before = ticks();
  await sleep(WATCH_SECONDS * 1000);
  const percent = (ticks() - before) / WATCH_SECONDS;
  return { percent, ...JSON.parse(run([ALLOT, "wait", "--json", "1"], options).stdout).used };
}
