// How soon a killed holder's card is granted again, and what waiting costs. The cards are made up.
import { spawn } from "node:child_process";
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { lease } from "../../dist/index.js";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { ALLOT, ENV, EXECUTABLE, median, scratch } from "../measure.mjs";

const ROUNDS = 31;
/** After this many new processes, a keeper reads every process and not just the new ones. */
const BIRTHS = 600;
const WAITERS = 100;
/** Half of the waiters have one, and so look for a gap. */
const LIMIT = ["--time", "1h"];
const WATCHED_SECONDS = 20;

export default async function leases() {
  const { own, driver, whole } = await handOff(0);
  const long = await handOff(BIRTHS);
  const processes = readdirSync("/proc").filter(Number).length;
  const ms = (values) => `${median(values).toFixed(1)} ms`;
  const rows = [
    {
      work: `hand-off after SIGKILL, less the driver query (median of ${ROUNDS})`,
      measured: ms(own),
      guard: "10 ms",
      holds: median(own) <= 10,
    },
    {
      work: "the driver query (a stand-in nvidia-smi, which starts Node)",
      measured: ms(driver),
      holds: null,
    },
    { work: "the two together", measured: ms(whole), holds: null },
    {
      work: `hand-off after a long job, less the query, among ${processes} processes`,
      measured: ms(long.own),
      holds: null,
    },
  ];
  // Each runtime tidies its heap for a while after it starts: V8 once, and Bun every second for half a minute.
  const builds = [["Node", ALLOT, 12], ...(existsSync(EXECUTABLE) ? [["executable", EXECUTABLE, 45]] : [])];
  for (const [name, allot, settle] of builds) {
    const percent = await waitingCost(allot, settle);
    rows.push({
      work: `${WAITERS} waiters and their keepers (${name}, after ${settle} s)`,
      measured: `${percent.toFixed(1)}% of a core`,
      guard: "under 5%",
      holds: percent < 5,
    });
  }
  return rows;
}

/** From the kill of a command under `allot run` until a waiting `lease()` has its card. */
async function handOff(births) {
  const env = oneCard();
  const times = { own: [], driver: [], whole: [] };
  // The query lasts from the making of its process until that process's output has ended.
  let asking = 0;
  const onChild = ({ process: child }) => {
    const start = performance.now();
    child.once("close", () => {
      if (child.spawnfile === "nvidia-smi") asking += performance.now() - start;
    });
  };
  subscribe("child_process", onChild);
  for (let round = 0; round < ROUNDS; round++) {
    const holder = await start(ALLOT, env, "stdout", births);
    let granted;
    await new Promise((onWait) => {
      granted = lease({ env, onWait });
    });
    await sleep(100);
    asking = 0;
    const killed = performance.now();
    holder.kill("SIGKILL");
    const held = await granted;
    const whole = performance.now() - killed;
    times.whole.push(whole);
    times.driver.push(asking);
    times.own.push(whole - asking);
    await held.release();
  }
  unsubscribe("child_process", onChild);
  return times;
}

async function waitingCost(allot, settleSeconds) {
  const env = oneCard();
  const children = [await start(allot, env, "stdout", 0, LIMIT)];
  try {
    while (children.length <= WAITERS)
      children.push(
        ...(await Promise.all([[], LIMIT, [], LIMIT].map((flags) => start(allot, env, "stderr", 0, flags)))),
      );
    await sleep(settleSeconds * 1000);
    const [before, since] = [cpuSeconds(env), performance.now()];
    await sleep(WATCHED_SECONDS * 1000);
    return (100 * (cpuSeconds(env) - before)) / ((performance.now() - since) / 1000);
  } finally {
    for (const { pid } of children.toReversed()) process.kill(-pid, "SIGKILL");
  }
}

function oneCard() {
  const root = scratch();
  return {
    ...ENV,
    ...makeMachine(root, { files: plainFiles(8), nvidia: { count: 1 } }),
    ALLOT_LEASE_DIR: join(root, "leases"),
  };
}

/** A holder speaks on stdout, and a waiter on stderr. */
async function start(allot, env, stream, births = 0, flags = []) {
  const script = `${"(:);".repeat(births)} echo; exec sleep 600`;
  const child = spawn(allot, ["run", "--gpus", "1", ...flags, "--", "sh", "-c", script], {
    env,
    detached: true,
  });
  await once(child[stream], "data");
  return child;
}

/** Of every thread of every process that names this lease directory. schedstat counts nanoseconds. */
function cpuSeconds({ ALLOT_LEASE_DIR }) {
  const read = (path) => readFileSync(`/proc/${path}`, "latin1");
  let total = 0;
  for (const pid of readdirSync("/proc").filter(Number)) {
    try {
      if (!(read(`${pid}/environ`) + read(`${pid}/cmdline`)).includes(ALLOT_LEASE_DIR)) continue;
      for (const task of readdirSync(`/proc/${pid}/task`))
        total += Number.parseInt(read(`${pid}/task/${task}/schedstat`), 10);
    } catch {
      // It has ended, or is another user's.
    }
  }
  if (total === 0) throw new Error("this kernel does not report CPU time in /proc/PID/schedstat");
  return total / 1e9;
}
