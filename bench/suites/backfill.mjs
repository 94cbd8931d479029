// One seeded mix of jobs on 8 made-up cards, through the real command: with time limits, and with none.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { ALLOT, ENV, scratch } from "../measure.mjs";

const CARDS = 8;
const SEED = Number(process.env.ALLOT_TEST_SEED ?? 20_260_101);
/** Each kind's jobs arrive one in each equal part of this, so that a short replay is like any other. */
const SPAN_SECONDS = 60;
const KINDS = {
  small: { jobs: 48, gpus: 1, seconds: [0.5, 1.5] },
  long: { jobs: 8, gpus: 1, seconds: [10, 20] },
  wide: { jobs: 4, gpus: CARDS, seconds: [2, 4] },
};

export default async function backfill() {
  const jobs = mix();
  // Side by side, on a machine each, so that both meet the same load.
  const [strict, filled] = await Promise.all([replay(jobs, false), replay(jobs, true)]);
  const both = (show) => `${show(strict)} without backfill, ${show(filled)} with`;
  const waitRow = (kind, what) => ({
    work: `mean wait of ${KINDS[kind].jobs} ${what}`,
    measured: both((ran) => `${meanWait(ran, kind).toFixed(1)} s`),
    holds: null,
  });
  return [
    {
      ...waitRow("small", "short one-card jobs"),
      guard: "at most half",
      holds: meanWait(filled, "small") <= meanWait(strict, "small") / 2,
    },
    waitRow("long", "long one-card jobs"),
    waitRow("wide", "eight-card jobs"),
    {
      work: "the cards' busy share",
      measured: both((ran) => `${(100 * busyShare(ran)).toFixed(0)}%`),
      holds: null,
    },
  ];
}

function mix() {
  let state = SEED % 2_147_483_647 || 1;
  const between = (least, most) => {
    state = (state * 48_271) % 2_147_483_647;
    return least + ((most - least) * state) / 2_147_483_647;
  };
  return Object.entries(KINDS).flatMap(([kind, { jobs, gpus, seconds: range }]) =>
    Array.from({ length: jobs }, (_, at) => {
      const seconds = between(...range);
      // People ask for more time than they use.
      return {
        kind,
        gpus,
        seconds,
        limit: Math.ceil(seconds * between(1.2, 1.6)),
        arrives: (between(at, at + 1) * SPAN_SECONDS) / jobs,
      };
    }),
  );
}

/** Gives each job with the seconds at which it was asked for, started and ended. */
function replay(jobs, withLimits) {
  const root = scratch();
  const machine = makeMachine(root, { files: plainFiles(64), nvidia: { count: CARDS } });
  const env = { ...ENV, ...machine, ALLOT_LEASE_DIR: join(root, "leases") };
  const now = () => performance.now() / 1000;
  return Promise.all(
    jobs.map(async (job) => {
      await sleep(job.arrives * 1000);
      const limit = withLimits ? ["--time", `${job.limit}s`, "--grace", "0"] : [];
      const command = ["sh", "-c", `echo; exec sleep ${job.seconds.toFixed(2)}`];
      const asked = now();
      const child = spawn(ALLOT, ["run", "--gpus", `${job.gpus}`, ...limit, "--", ...command], {
        env,
        stdio: ["ignore", "pipe", "ignore"],
      });
      let started;
      child.stdout.once("data", () => {
        started = now();
      });
      const [status] = await once(child, "close");
      if (started === undefined) throw new Error(`a ${job.kind} job ended with ${status} before it started`);
      return { ...job, asked, started, ended: now() };
    }),
  );
}

function meanWait(ran, kind) {
  const waits = ran.filter((job) => job.kind === kind).map(({ asked, started }) => started - asked);
  return waits.reduce((total, wait) => total + wait) / waits.length;
}

/** From the first request to the last end. */
function busyShare(ran) {
  const span = Math.max(...ran.map(({ ended }) => ended)) - Math.min(...ran.map(({ asked }) => asked));
  return (
    ran.reduce((total, { gpus, started, ended }) => total + gpus * (ended - started), 0) / (CARDS * span)
  );
}
