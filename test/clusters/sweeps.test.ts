import { chmodSync } from "node:fs";
import { expect, test } from "vitest";
import { copyForOthers, user } from "../submit/support.js";
import { clusterEnv } from "./support.js";

/** Item 1 leaves a result and fails, and then completes with none. Items 2 and 4 fail until they are mended. */
const STEP = `echo "item $ALLOT_ITEM"
case $0-$ALLOT_ATTEMPT in
  a-1) echo '{"stale": true}' >"$ALLOT_RESULT"; exit 1 ;;
  a-*) exit ;;
  [bd]-*) test -e "mended-$0" || { echo "$0 is broken"; exit 3; } ;;
esac
echo "{\\"number\\": $ALLOT_ITEM}" >"$ALLOT_RESULT"`;

test.each(["slurm", "gridengine", "htcondor"])(
  "on %s, a grid's results hold across attempts and retries",
  async (scheduler) => {
    const me = user(clusterEnv(scheduler), copyForOthers());
    chmodSync(me.cwd, 0o777);
    const sweep = ["--grid", "name=a,b,c,d", "--retries", "1", "--output", "{name}.log"];
    const id = await me.submit([...sweep, "sh", "-c", STEP, "{name}"]);
    expect((await me.json(["wait", id])).counts).toEqual({ completed: 2, failed: 2 });

    me.write("mended-d", "");
    const retry = await me.submit(["--retry-failed", id, "--retries", "0"]);
    expect(await me.json(["wait", id])).toMatchObject({
      counts: { completed: 3, failed: 1 },
      retriedBy: [retry],
    });
    expect(await me.json(["results", id])).toMatchObject([
      { columns: { name: "a" }, state: "completed", attempts: 2, result: null, problem: "missing" },
      { columns: { name: "b" }, state: "failed", attempts: 3, result: null },
      { columns: { name: "c" }, state: "completed", attempts: 1, result: { number: 3 } },
      { columns: { name: "d" }, state: "completed", attempts: 3, result: { number: 4 } },
    ]);
    expect((await me.run(["logs", "--failed", "--tail", "1", id])).stdout).toBe(
      `==> ${id}_2 <==\nb is broken\n`,
    );
    expect(me.read("d.log")).toBe("item 4\n");
    expect(me.read(`d.log.before-${retry.split(":")[1]}`)).toContain("d is broken");
  },
);
