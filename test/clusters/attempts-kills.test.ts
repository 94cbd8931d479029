import { readFileSync, readlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { readOrEmpty } from "../../src/system/files.js";
import { procFile } from "../../src/system/process-id.js";
import { readProcessTable } from "../../src/system/process-table.js";
import { signalPid } from "../../src/system/signals.js";
import { sleep } from "../../src/system/timers.js";
import { dispatcherOf, user } from "../submit/support.js";
import { until } from "../support/allot.js";

const KILLS = 100;
const BUDGET = { retries: 2, resume: 2 };
const ITEMS = 6;

// What it leaves in the background keeps the lock, so an attempt that starts beside any of the last one's is seen.
const JOB = `name=$1-$ALLOT_ITEM; exec 9> $name.lock
flock -n 9 || echo $name >> overlaps
echo $ALLOT_ATTEMPT >> $name.runs
sleep 0.5 && echo $ALLOT_ATTEMPT >> $name.done`;

test("under 100 kills at random moments no job is lost, no attempts overlap and no budget is exceeded", async () => {
  const me = user();
  me.write("job.sh", JOB);
  me.write("items", "x\n".repeat(ITEMS));

  /** This test's own processes: those in its directory, and those that name its records. */
  const processes = (isWanted) =>
    [...readProcessTable()].flatMap(([pid, { name }]) => {
      const words = procFile(pid, "cmdline");
      const isOwn =
        words.includes(me.state) || readOrEmpty(() => readlinkSync(`/proc/${pid}/cwd`)) === me.cwd;
      return isOwn && isWanted(name, words) ? [pid] : [];
    });
  const isStandby = (words) => words.includes("allot-standby");
  const dispatchers = () => processes((_, words) => words.includes(me.state) && !isStandby(words));
  const victims = {
    command: (pick) => pick(processes((_, words) => words.startsWith("sh\0job.sh"))),
    supervisor: (pick) => pick(processes((name) => name === "allot-item")),
    dispatcher: (pick) => pick(dispatchers()),
    "dispatcher and standby": () => processes((_, words) => words.includes(me.state)).reverse(),
  };

  const ids = [];
  const landed = Object.fromEntries(Object.keys(victims).map((kind) => [kind, 0]));
  const moves = fc.sample(
    fc.tuple(fc.constantFrom(...Object.keys(victims)), fc.nat(400), fc.nat(9)),
    50 * KILLS,
  );
  let kills = 0;
  for (const [kind, ms, which] of moves) {
    if (kills === KILLS) break;
    // A status replaces a dispatcher that has died with its standby.
    if (dispatchers().length === 0 && (await me.json(["status"])).every(({ endedAt }) => endedAt)) {
      const flags = ["--retries", `${BUDGET.retries}`, "--resume", `${BUDGET.resume}`, "--each", "items"];
      ids.push(await me.submit([...flags, "sh", "job.sh", `${ids.length}`, "{}"]));
    }
    await sleep(ms);
    const pids = victims[kind]((all) => all.slice(which % all.length).slice(0, 1));
    if (pids.filter((pid) => signalPid(pid, "SIGKILL")).length === 0) continue;
    landed[kind]++;
    kills++;
  }
  expect(kills).toBe(KILLS);
  expect(Math.min(...Object.values(landed))).toBeGreaterThan(3);

  const numbersIn = (name) =>
    readOrEmpty(() => readFileSync(join(me.cwd, name), "utf8"))
      .match(/\d+/g)
      ?.map(Number) ?? [];
  let repeated = 0;
  for (const [sweep, id] of ids.entries()) {
    for (const [at, { state, attempts }] of (await me.json(["wait", id])).items.entries()) {
      const name = `${sweep}-${at + 1}`;
      const spent = (cause) => attempts.filter((attempt) => attempt.state === cause).length;
      const [failed, lost] = [spent("failed"), spent("lost")];
      const seen = JSON.stringify({ name, state, attempts, runs: numbersIn(`${name}.runs`) });
      // It ran to its end in its last attempt, or used up exactly one budget.
      if (state === "completed") expect(numbersIn(`${name}.done`).at(-1), seen).toBe(attempts.length);
      else
        expect({ failed, lost }[state], seen).toBe(
          { failed: BUDGET.retries, lost: BUDGET.resume }[state] + 1,
        );
      expect(failed + lost + spent("completed"), seen).toBe(attempts.length);
      expect(failed - Number(state === "failed"), seen).toBeLessThanOrEqual(BUDGET.retries);
      expect(lost - Number(state === "lost"), seen).toBeLessThanOrEqual(BUDGET.resume);
      // Every run is a listed attempt, and none ran twice.
      const runs = numbersIn(`${name}.runs`);
      expect(
        runs.every((run, place) => run > (runs[place - 1] ?? 0) && run <= attempts.length),
        seen,
      ).toBe(true);
      if (attempts.length > 1) repeated++;
    }
  }
  expect(me.has("overlaps")).toBe(false);
  expect(repeated).toBeGreaterThan(5);
}, 600_000);

test("a stream of trivial items runs each exactly once, whenever its dispatcher is killed", async () => {
  const me = user();
  const numbers = Array.from({ length: 3000 }, (_, at) => at + 1);
  me.write("items", numbers.join("\n"));
  me.write("ran", "");
  // The last one waits, so that there is always a dispatcher to kill.
  const line = "echo $0 >>ran; [ $0 != 3000 ] || until [ -e go ]; do sleep 0.05; done";
  const id = await me.submit(["--each", "items", "--output", "/dev/null", "sh", "-c", line, "{}"]);
  for (const [restarts, ms] of fc.sample(fc.nat(300), 9).entries()) {
    await until(() => dispatcherOf(me, id).restarts === restarts);
    await sleep(ms);
    signalPid(dispatcherOf(me, id).pid, "SIGKILL");
  }
  me.write("go", "");
  expect((await me.json(["wait", id])).counts).toEqual({ completed: numbers.length });
  const ran = me.read("ran").trim().split("\n").map(Number);
  expect(ran.sort((a, b) => a - b)).toEqual(numbers);
});
