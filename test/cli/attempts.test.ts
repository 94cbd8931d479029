// Resuming and retrying, on the local queue. test/clusters/attempts.test.ts has the real schedulers.
import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { dispatcherOf, standIns, untilFile, user } from "../submit/support.js";
import { alive, exec, until } from "../support/allot.js";

const states = ({ attempts }) => attempts.map(({ state }) => state);
const sh = (script) => ["sh", "-c", script];

test("--retries runs a job again under one id and in one log, and a job after it runs once, at the end", async () => {
  const me = user();
  const id = await me.submit([
    "--retries",
    "3",
    ...sh('printf "run $ALLOT_ATTEMPT"; [ $ALLOT_ATTEMPT = 3 ] && touch made'),
  ]);
  const later = await me.submit(["--after", id, ...sh("ls made >> seen")]);
  const status = await me.json(["wait", id]);
  expect(status).toMatchObject({
    id,
    state: "completed",
    exitCode: 0,
    startedAt: status.attempts[0].startedAt,
  });
  expect(status.attempts.map(({ state, exitCode }) => [state, exitCode])).toEqual([
    ["failed", 1],
    ["failed", 1],
    ["completed", 0],
  ]);
  expect(status.used.timeSeconds).toBeCloseTo(
    status.attempts.reduce((all, { used }) => all + used.timeSeconds, 0),
  );
  const pauses = [1, 2].map(
    (at) => Date.parse(status.attempts[at].startedAt) - Date.parse(status.attempts[at - 1].endedAt),
  );
  expect([pauses[0] >= 990, pauses[1] >= 1990]).toEqual([true, true]);
  const between = (next) =>
    `\nallot: attempt ${next} starts; attempt ${next - 1} ended as failed with status 1\n`;
  expect((await me.run(["logs", id])).stdout).toBe(`run 1${between(2)}run 2${between(3)}run 3`);
  expect((await me.run(["status", id])).stdout).toMatch(/^2 .* failed with status 1\n3 .* completed$/m);
  expect((await me.json(["wait", later])).state).toBe("completed");
  expect(me.read("seen")).toBe("made\n");
});

test("each item has its own budget, a missing command has none, and --after-any waits for any end", async () => {
  const me = user();
  me.write("items", "true\nfalse\nno-such-command\n");
  const id = await me.submit(["--retries", "1", "--each", "items", "env", "{}"]);
  const later = await me.submit(["--after-any", id, "true"]);
  const { items, endedAt } = await me.json(["wait", id]);
  expect(items.map(states)).toEqual([["completed"], ["failed", "failed"], ["failed"]]);
  expect(items[1].reason).toBe("--retries 1 is used up");
  const last = await me.json(["wait", later]);
  expect([last.state, last.startedAt >= endedAt]).toEqual(["completed", true]);
  expect((await me.json(["submit", "--after-any", id, "--wait", "true"])).state).toBe("completed");
});

test("with --resume, an exit of 0 after the stop file is continued, and is no success when the budget is gone", async () => {
  const me = user();
  me.write("job.sh", '#!/bin/sh\nuntil [ -e "$ALLOT_STOP_FILE" ]; do sleep 0.05; done\n');
  const { status, stdout } = await me.run([
    "submit",
    "--resume",
    "1",
    "--time",
    "2s",
    "--file",
    "job.sh",
    "--wait",
    "--json",
  ]);
  const job = JSON.parse(stdout);
  expect([status, job.state, job.warned, states(job)]).toEqual([
    124,
    "timeout",
    true,
    ["timeout", "timeout"],
  ]);
  expect(job.reason).toMatch(/--resume 1 is used up/);
});

test("--stall ends an attempt that has fallen silent, with all that it started", async () => {
  const me = user();
  const script =
    'if [ $ALLOT_ATTEMPT = 1 ]; then setsid sh -c "sleep 300 & echo \\$! > pid"; trap "exit 0" TERM; sleep 300 & wait; fi; ! grep -q ") [RS]" /proc/$(cat pid)/stat';
  const { attempts } = await me.json(["submit", "--stall", "3s", "--retries", "5", "--wait", ...sh(script)]);
  expect(attempts[0]).toMatchObject({ state: "failed", exitCode: 0, reason: "it stalled: no output for 3s" });
  expect(attempts.at(-1).state).toBe("completed");
});

test("a cancel wins, in an attempt and in the pause before one", async () => {
  const me = user();
  const running = await me.submit(["--retries", "5", ...untilFile()]);
  await me.reaches(running, "running");
  expect(states(await me.json(["cancel", running]))).toEqual(["cancelled"]);

  const failing = await me.submit(["--retries", "99", "false"]);
  await me.reaches(failing, ({ state, attempts }) => state === "pending" && attempts.length > 0);
  expect((await me.json(["cancel", failing])).state).toBe("cancelled");
  await until(() => !alive(dispatcherOf(me, failing).pid));
  expect((await me.json(["status", failing])).state).toBe("cancelled");
});

test("a later wait carries a job on whose dispatcher and standby were both killed", async () => {
  const me = user();
  const id = await me.submit([
    "--retries",
    "1",
    ...untilFile("go", "echo $ALLOT_ATTEMPT >> runs; [ $ALLOT_ATTEMPT = 2 ]"),
  ]);
  await me.reaches(id, "running");
  const { pid, standby } = dispatcherOf(me, id);
  for (const each of [standby.pid, pid]) process.kill(each, "SIGKILL");
  me.write("go", "");
  const waits = await Promise.all([me.json(["wait", id]), me.json(["wait", id])]);
  expect(waits.map(states)).toEqual(Array(2).fill(["failed", "completed"]));
  expect(me.read("runs")).toBe("1\n2\n");
});

test.each([
  [["--retries", "-1"], /--retries/],
  [["--resume", "5000"], /--resume cannot be 5000/],
  [["--stall", "soon"], /--stall/],
  [["--stall", "0s"], /--stall/],
  [["--stall", "1m", "--output", "/dev/null"], /watches the job's output/],
  [["--max-memory", "8G"], /needs an amount to start from/],
  [["--memory", "8G", "--max-memory", "4G"], /less than the 8G/],
  [["--to", "kubernetes", "--image", "x", "--max-memory", "8G"], /no --max-memory on Kubernetes/],
])("%o is refused", async (flags, message) => {
  const me = user();
  const { status, stderr } = await me.run(["submit", ...flags, "true"]);
  expect([status > 0, stderr, me.records()]).toEqual([true, expect.stringMatching(message), []]);
});

/** LSF cannot run here. These clients keep a queue in files, and the test starts each job by hand. */
function lsfUser() {
  const lsf = standIns({
    bsub: `[ -e $HERE/refuse ] && { cat $HERE/refuse >&2; exit 255; }
      id=$(($(ls $HERE | grep -c '^job') + 1)); while [ $# -gt 1 ]; do [ "$1" = -oo ] && log=$2; shift; done
      echo "$1" > $HERE/script$id; echo "$log" > $HERE/log$id; echo '"STAT":"PEND"' > $HERE/job$id; echo "Job <$id> is submitted"`,
    bjobs: `printf '{"RECORDS":['; for job in $HERE/job*; do id=\${job##*job}
      printf '%s{"JOBID":"%s","JOBINDEX":"0","OUTPUT_FILE":"%s",%s}' "$comma" $id $(cat $HERE/log$id) "$(cat $job)"; comma=,; done; echo ']}'`,
    bkill: `echo '"STAT":"EXIT","EXIT_REASON":"TERM_OWNER"' > $HERE/job$1`,
    bresume: "",
    start: `echo '"STAT":"RUN"' > $HERE/job$1; LSB_JOBID=$1 sh $HERE/script$1
      echo '"STAT":"'$([ $? = 0 ] && echo DONE || echo EXIT)'"' > $HERE/job$1`,
  });
  const me = user({ ...lsf.env, ALLOT_SCHEDULER: "lsf" });
  return {
    ...me,
    lsf,
    startJob: (id) => exec(join(lsf.here, "start"), [`${id}`], { env: me.env, cwd: me.cwd }),
  };
}

test("on LSF a follow-up job sends the next attempt, and releases the job that waits", async () => {
  const me = lsfUser();
  const id = await me.submit([
    "--retries",
    "1",
    "--signal",
    "USR1",
    "--time",
    "1h",
    ...sh("[ $ALLOT_ATTEMPT = 2 ]"),
  ]);
  await me.submit(["--after", id, "true"]);
  for (const job of [1, 2, 4]) await me.startJob(job);
  expect(me.lsf.calls("bresume")).toEqual([]);
  await me.startJob(5);
  expect(me.lsf.calls("bresume")).toEqual(["bresume 3"]);
  const options = me.lsf.calls("bsub").map((call) => call.match(/ -H| -w \S+| -wa/g));
  expect(options).toEqual([null, [" -w ended(1)"], [" -H"], null, [" -w ended(4)"]]);
  expect(states(await me.json(["status", "lsf:4"]))).toEqual(["failed", "completed"]);
});

test("where the next attempt is refused, status says so and a later one sends it; a cancelled follow-up ends it", async () => {
  const me = lsfUser();
  const id = await me.submit(["--retries", "5", "false"]);
  await me.startJob(1);
  writeFileSync(join(me.lsf.here, "refuse"), "Pending job threshold reached");
  await me.reaches(
    id,
    ({ state, reason }) => state === "pending" && /attempt 2 is next: .*threshold/.test(reason),
  );
  rmSync(join(me.lsf.here, "refuse"));
  await Promise.all([me.json(["status", id]), me.json(["status", id]), me.json(["status", id])]);
  expect(readdirSync(me.lsf.here).filter((name) => name.startsWith("job"))).toHaveLength(4);

  await me.startJob(3);
  await exec(join(me.lsf.here, "bkill"), ["4"]);
  const end = await me.json(["wait", id]);
  expect([end.state, end.reason, states(end)]).toEqual([
    "cancelled",
    "its follow-up job, lsf:4, was cancelled",
    ["failed", "failed"],
  ]);
  await me.run(["status", "--prune", "0s"]);
  expect(me.records()).toEqual([]);
});

test("a status that finds a job cancelled also takes its follow-up job out of the queue", async () => {
  const me = lsfUser();
  const id = await me.submit(["--retries", "1", "true"]);
  await exec(join(me.lsf.here, "bkill"), ["1"]);
  expect((await me.json(["status", id])).state).toBe("cancelled");
  expect(me.lsf.calls("bkill")).toEqual(["bkill 1", "bkill 2"]);
});
