import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitTree, sh } from "../submit/freeze-support.js";
import { dispatcherOf, standIns, user } from "../submit/support.js";
import { alive, until } from "../support/allot.js";

test("a sweep and its retry run the code that was submitted, and pruning frees it", async () => {
  const me = user();
  const commit = commitTree(me.cwd, { "run.sh": "" });
  me.write("run.sh", 'echo "one $1" >>"result-$1"; [ "$1" = a ] || [ "$(wc -l <result-b)" = 2 ]\n');
  me.write("items", "a\nb\n");
  const id = await me.submit(["--freeze", "--each", "items", "--", "sh", join(me.cwd, "run.sh"), "{}"]);
  me.write("run.sh", "echo two\n");
  expect(await me.json(["wait", id])).toMatchObject({
    counts: { completed: 1, failed: 1 },
    code: { commit, edited: true, frozen: true },
  });
  const retry = await me.run(["submit", "--retry-failed", id, "--wait"]);
  expect(retry).toMatchObject({ status: 0, stderr: expect.stringContaining(`frozen for ${id}`) });
  expect(me.read("result-a") + me.read("result-b")).toBe("one a\none b\none b\n");
  expect((await me.run(["status", id])).stdout).toContain(`commit ${commit.slice(0, 12)} with edits, frozen`);
  await me.run(["status", "--prune", "0s"]);
  expect(readdirSync(join(me.state, "frozen/packs"))).toEqual([]);
  expect(readdirSync(join(me.cwd, ".git/allot-frozen"))).toEqual(["results"]);
});

test("a script's results come home at the next status, after it and all of allot were killed", async () => {
  const me = user();
  sh(me.cwd, `odd=$(printf 'caf\\351'); mkdir $odd; printf one >$odd/$odd`);
  const script = `#!/bin/sh\ncd ${me.cwd}\ncat caf*/* >result\necho $PPID $$ >"$HOME/next"\nmv "$HOME/next" "$HOME/pids"\nexec sleep 600\n`;
  commitTree(me.cwd, { "job.sh": script });
  const id = await me.submit(["--freeze", "--file", "job.sh"]);
  await until(() => existsSync(join(me.home, "pids")) && dispatcherOf(me, id).standby);
  const { pid, standby } = dispatcherOf(me, id);
  const pids = [pid, standby.pid, ...sh(me.home, "cat pids").trim().split(" ").map(Number)];
  // All are stopped first, so that none can act on another's end.
  for (const each of new Set(pids)) process.kill(each, "SIGSTOP");
  for (const each of new Set(pids.toReversed())) process.kill(each, "SIGKILL");
  await until(() => !pids.some(alive));
  expect(me.has("result")).toBe(false);
  expect(await me.json(["status", id])).toMatchObject({ state: "lost" });
  expect(me.read("result")).toBe("one");
});

test("a plain job records its commit, and a git that is broken or never answers does not stop it", async () => {
  const me = user();
  const codeOf = async (env?) => (await me.json(["submit", "--wait", "--", "true"], env)).code;
  expect(await codeOf()).toBeNull();
  sh(me.cwd, "rm allot-1.out");
  const commit = commitTree(me.cwd, { "run.sh": "" });
  me.write("allot-1.out", "");
  // A loaded machine can make the real git too slow as well.
  const answered = await until(async () => {
    const code = await codeOf();
    return code?.edited != null && code;
  });
  expect(answered).toEqual({ commit, edited: false, frozen: false });
  const { env } = standIns({
    git: '[ "$1" = status ] && exec sleep 600; echo "fatal: broken" >&2; exit 128',
  });
  expect(await codeOf(env)).toBeNull();
});
