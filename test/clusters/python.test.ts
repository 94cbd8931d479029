// The Executor on real schedulers. python/tests has all that needs none, and the wheel.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { copyForOthers, standIns, user } from "../submit/support.js";
import { exec, ROOT, scratch } from "../support/allot.js";
import { clusterEnv, script } from "./support.js";

const PYTHON = join(execFileSync(script("tools"), ["python"], { encoding: "utf8" }).trim(), "bin/python");

/** Runs Python on that cluster, with the package and the command where its jobs' account can read them. */
function pythonOn(cluster: string) {
  const installed = scratch();
  cpSync(join(ROOT, "python/allot"), join(installed, "lib/allot"), { recursive: true });
  const command = copyForOthers();
  symlinkSync(command, join(installed, "allot"));
  const site = cluster === "local" ? clusterEnv() : clusterEnv(cluster);
  const me = user({ ...site, ALLOT_SCHEDULER: cluster.replace("-accounting", "") }, command);
  chmodSync(me.cwd, 0o777);
  const run = async (args, before = "") => {
    const PATH = `${before}${installed}:${site.PATH}`;
    const env = { ...me.env, PATH, PYTHONPATH: join(installed, "lib") };
    const { status, stdout, stderr } = await exec(PYTHON, args, { cwd: me.cwd, env });
    expect(status, stderr).toBe(0);
    return JSON.parse(stdout);
  };
  return { me, run };
}

test.each(["local", "slurm", "gridengine", "htcondor"])("one Executor script runs on %s", async (to) => {
  expect(await pythonOn(to).run([join(ROOT, "test/clusters/programs/executor.py")])).toEqual({
    map: [10, 20, 30].map((number) => [number, to]),
    raised: "ZeroDivisionError('division by zero')",
    traceback: true,
    asyncio: 11,
    dask: 5,
    cancelled: [false, true, "cancelled"],
    removed: "cancelled",
    left: [],
  });
});

test("a call that runs out of memory raises that state, and two nodes give rank 0's value", async () => {
  const program = `
import allot, json
with allot.Executor(memory="200M") as small, allot.Executor(nodes=2, tasks=2, memory="300M") as wide:
    greedy = small.submit(lambda: len(b"x" * 2**30))
    spread = wide.submit(lambda: [allot.job().rank, len(allot.job().hosts)])
print(json.dumps([greedy.exception().state, spread.result()]))`;
  expect(await pythonOn("slurm-accounting").run(["-c", program])).toEqual(["out-of-memory", [0, 2]]);
});

test("workers run a map, and its exceptions stay each call's own", async () => {
  const program = `
import allot, json, os
with allot.Executor(workers=2, memory="300M") as pool:
    jobs = pool.map(lambda _: os.environ["SLURM_JOB_ID"], range(20))
    divided = [pool.submit(divmod, 1, by) for by in (0, 1)]
print(json.dumps([len(set(jobs)) <= 2, repr(divided[0].exception())[:17], divided[1].result()]))`;
  expect(await pythonOn("slurm").run(["-c", program])).toEqual([true, "ZeroDivisionError", [1, 0]]);
});

test("a thousand futures in ten sweeps share each call to the queue, and one scancel", async () => {
  const pass = (name) => `PATH=\${PATH#*:}; exec ${name} "$@"`;
  const spy = standIns({
    squeue: `echo "$PPID" >>"$HERE/askers"; ${pass("squeue")}`,
    scancel: pass("scancel"),
  });
  writeFileSync(join(spy.here, "askers"), "");
  const program = `
import allot, json, time
began = time.monotonic()
with allot.Executor(request=lambda n: {"memory": f"{100 + n % 10}M"}, extra_args={"hold": True}) as pool:
    futures = [pool.submit(abs, n) for n in range(1000)]
    while not all(each.id for each in futures):
        time.sleep(0.05)
    asked = lambda: open("${spy.here}/askers").read().split()
    before = len(asked())
    while len(asked()) < before + 3:
        time.sleep(0.05)
    askers = asked()
    # Rounds are half a second apart or more, however slow the machine.
    is_shared = len(askers) <= 1 + 2 * (time.monotonic() - began)
    # A pause halfway must not split the cancel.
    futures[500].add_done_callback(lambda _: time.sleep(0.5))
    pool.shutdown(cancel_futures=True)
print(json.dumps([len(set(askers)), is_shared, sum(each.cancelled() for each in futures)]))`;
  const { me, run } = pythonOn("slurm");
  expect(await run(["-c", program], `${spy.here}:`)).toEqual([1, true, 1000]);
  expect(new Set((await me.json(["status"])).map(({ state }) => state))).toEqual(new Set(["cancelled"]));
  expect(spy.calls("scancel")).toEqual([expect.stringMatching(/^scancel( \d+){10,}$/)]);
});

test("when a later array of a map is refused, the earlier one does not stay in the queue", async () => {
  const program = `
import allot, json
with allot.Executor(request=lambda name: {"partition": name}, extra_args={"hold": True}) as pool:
    try:
        list(pool.map(len, ["main", "nowhere"]))
    except allot.AllotError as error:
        print(json.dumps([error.code, str(error)]))`;
  const { me, run } = pythonOn("slurm");
  const [code, text] = await run(["-c", program]);
  expect([code, text]).toEqual([
    "scheduler",
    expect.stringContaining("invalid partition specified: nowhere"),
  ]);
  expect(text).not.toContain("--retry-failed");
  expect(await me.json(["status"])).toMatchObject([{ counts: { cancelled: 1, failed: 1 } }]);
});
