// The reaper of a task that a scheduler started, which takes it for the task.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { readProcessTable } from "../../src/system/process-table.js";
import { underReaper } from "../../src/system/reaper.js";
import { WITNESS_NAME } from "../../src/system/reaper-script.js";
import { BASE_PATH, scratch, until } from "../support/allot.js";

const COUNTS =
  '$| = 1; $SIG{USR1} = sub { $count++ }; print "ready\\n"; sleep 1 until $count; sleep 1 for 1..2; print $count';

test.each([
  ["the reaper alone", (pid) => [pid]],
  ["every process", (pid) => [-pid]],
  ["the reaper twice in a row", (pid) => [pid, pid]],
])("a signal for %s reaches the command once", async (_, targets) => {
  const options = { kind: "task", log: join(scratch(), "log"), relaysSignals: true } as const;
  const { command, env } = underReaper(["perl", "-e", COUNTS], { PATH: BASE_PATH }, options);
  const child = spawn(command[0], command.slice(1), { env, detached: true });
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  await until(() => output && isWitnessed(child.pid));
  for (const target of targets(child.pid)) {
    process.kill(target, "SIGUSR1");
    await sleep(30);
  }
  await once(child, "close");
  expect(output).toBe("ready\n1");
});

function isWitnessed(reaper) {
  return [...readProcessTable().values()].some(
    ({ parent, name }) => parent === reaper && name === WITNESS_NAME,
  );
}
