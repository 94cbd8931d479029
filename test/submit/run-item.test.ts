// An item as a worker runs it: in a session of its own, with no lease.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ItemMeter } from "../../src/submit/worker/item-meter.js";
import { runItem } from "../../src/submit/worker/run-item.js";
import { alive, BASE_PATH, scratch, until } from "../support/allot.js";

async function start(line: string) {
  const cwd = scratch();
  const record = { kind: "sweep", scheduler: "local", cwd, output: null, errors: null, after: [], parts: [] };
  const output = join(cwd, "out");
  const meter = new ItemMeter(join(cwd, "log"), { here: "here", others: [], devices: [], env: {} });
  const place = { record, spool: cwd, id: "1", item: 7, attempt: 1, meter, apart: true, seconds: null };
  const command = { words: ["sh", "-c", line], env: { PATH: BASE_PATH }, output, resumes: false };
  return { ...(await runItem({ ...place, ...command })), read: () => readFileSync(output, "utf8") };
}

test("it is measured, and its reaper goes with it", async () => {
  const { done, pid, read } = await start("echo $ALLOT_ITEM; exit 3");
  expect(await done).toMatchObject({ exitCode: 3, lowerBound: false, lastLines: ["7"] });
  expect(read()).toBe("7\n");
  await until(() => !alive(pid));
});

test("a stop ends what it has left in the background too", async () => {
  const { done, stop, read } = await start("(sleep 600 & echo $!); sleep 600");
  await until(() => read().endsWith("\n"));
  stop("cancelled");
  expect(await done).toMatchObject({ state: "cancelled", exitCode: 143 });
  expect(alive(Number.parseInt(read(), 10))).toBe(false);
});
