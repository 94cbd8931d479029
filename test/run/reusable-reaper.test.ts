import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { readNodeLog } from "../../src/system/meter/log.js";
import { ProcessTree } from "../../src/system/process-tree.js";
import { reusableReaperStart } from "../../src/system/reaper.js";
import { ReusableReaper } from "../../src/system/reusable-reaper.js";
import { AWKWARD } from "../submit/support.js";
import { scratch } from "../support/allot.js";

function newReaper() {
  const reaper = new ReusableReaper([], 600_000);
  onTestFinished(() => reaper.retire());
  const order = (words, env = {}) => {
    const cwd = scratch();
    const [output, errors, log] = ["out", "err", "log"].map((name) => join(cwd, name));
    return { words, env, cwd, output, errors, log, limitSeconds: null, graceSeconds: 5 };
  };
  const run = async (words, env?) => {
    const given = order(words, env);
    const status = await reaper.run(given)?.status;
    const [output, errors] = [given.output, given.errors].map((path) => readFileSync(path, "utf8"));
    return { status, output, errors, log: readNodeLog(given.log), cwd: given.cwd };
  };
  return { reaper, order, run };
}

test("each command has exactly its own words, variables and directory", async () => {
  const { run } = newReaper();
  const variables = async (env) => (await run(["/usr/bin/env", "-0"], env)).output.split("\0").sort();
  expect(await variables({ A: "1", B: "x=\né", PERL5OPT: "-w" })).toEqual([
    "",
    "A=1",
    "B=x=\né",
    "PERL5OPT=-w",
  ]);
  expect(await variables({ A: "", B: undefined, C: "0" })).toEqual(["", "A=", "C=0"]);
  const words = [...AWKWARD, "x".repeat(100_000), ""];
  expect((await run(["printf", "%s|", ...words])).output).toBe(`${words.join("|")}|`);
  const { output, cwd } = await run(["pwd"]);
  expect(output).toBe(`${cwd}\n`);
});

test("a command that cannot start is told of, and the next one runs", async () => {
  const { run } = newReaper();
  const errors = "allot: no such: command not found\n";
  expect(await run(["no such"])).toMatchObject({ status: 127, output: "", errors, log: { errno: 2 } });
  expect(await run(["true"])).toMatchObject({ status: 0, errors: "", log: { ends: [{ status: 0 }] } });
});

test("it ends with a command that leaves a process behind, or that kills it", async () => {
  for (const [line, status] of [
    ["while [ -e out ]; do sleep 0.1; done & exit 4", 4],
    ["kill -s KILL $PPID", 137],
  ]) {
    const { reaper, run } = newReaper();
    expect((await run(["sh", "-c", line])).status).toBe(status);
    expect([reaper.isIdle, reaper.leftNothing]).toEqual([false, false]);
  }
});

test("a command that starts only after its tree was told to end gets its TERM", async () => {
  const { reaper, order } = newReaper();
  const { pid, status } = reaper.run(order(["true"]));
  await status;
  const tree = new ProcessTree();
  tree.adopt(pid, true);
  const ended = tree.end(600_000);
  const late = reaper.run(order(["sleep", "600"]));
  reaper.retire();
  expect(await late.status).toBe(143);
  await ended;
});

test.each(["a\0b", "\udcff"])("it refuses %j, which would not arrive as it is", (word) => {
  const { reaper, order } = newReaper();
  expect(reaper.run(order(["echo", word]))).toBeUndefined();
});

test("it does not wait for ever for a parent that has been stopped", async () => {
  const { command, env } = reusableReaperStart(0.01);
  expect(await once(spawn(command[0], command.slice(1), { env }), "exit")).toEqual([125, null]);
});
