import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { plan, run } from "../../src/index.js";
import { BUSY, box, queue, smi, take, uuid } from "../lease/support.js";
import { untilFile, user } from "../submit/support.js";
import { ALLOT, alive, allot, allotJson, scratch, startAllot, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

const HOLD = ["sh", "-c", "echo held $$.; exec sleep 600"];
const reserve = (env, ...flags) => allotJson(["reserve", "--time", "1h", ...flags], { env });

describe("a card comes with its share", () => {
  test.each([
    [{ gpus: 1 }, [8]],
    [{ gpus: 2, tasks: "gpu" }, [8, 8]],
    [{ gpus: 1, tasks: 12 }, Array(12).fill(1)],
    [{ gpus: 1, cpus: 20 }, [20]],
    [{ gpus: 1, threads: "4x5" }, [64]],
    [{ gpus: 0 }, [64]],
    [{}, [64]],
  ] as const)("%j", (options, cpus) => {
    expect(plan({ ...options, env: machine({ gpus: 8 }) }).tasks.map((task) => task.cpus)).toEqual(cpus);
  });

  test("a run inside the command divides the share, unless its flags ask for more", () => {
    const outer = machine({ gpus: 8 });
    const env = { ...outer, ...plan({ gpus: 1, env: outer }).tasks[0].env };
    const cpusOf = (options) => plan({ ...options, env }).tasks.map(({ cpus }) => cpus);
    expect([cpusOf({ tasks: 2 }), cpusOf({ cpus: 20 }), cpusOf({ tasks: 16 })]).toEqual([
      [4, 4],
      [20],
      Array(16).fill(4),
    ]);
    expect(() => cpusOf({ cpus: 65 })).toThrow(/64 CPUs/);
  });

  test("behind a mask too, and a share of one card gets its part, even for a framework", async () => {
    const env = box(8);
    expect(plan({ gpus: 1, env: { ...env, CUDA_VISIBLE_DEVICES: "2,3" } }).tasks[0].cpus).toBe(8);
    const file = join(scratch(), "seen");
    await run(["sh", "-c", `echo $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES >>${file}`], {
      env,
      gpuMemory: "20G",
      framework: "torch",
    });
    expect(readFileSync(file, "utf8")).toBe(`2 ${uuid(0)}\n`);
  });

  test("in the queue, which takes the flags that choose cards", async () => {
    const me = user(box(8));
    const show = ["--", "sh", "-c", "echo $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES $ALLOT_GPU_MEMORY_BYTES"];
    const { stdout } = await me.run(["submit", "--wait", "--gpu-ids", "3,5", "--gpu-memory", "40G", ...show]);
    expect(stdout).toBe(`8 ${uuid(3)},${uuid(5)} ${40 * 2 ** 30}\n`);
    expect((await me.run(["submit", "--to", "slurm", "--gpu-ids", "3", "true"])).stderr).toContain(
      "slurm chooses",
    );
  });
});

test("the queue books memory, and status tells by when a job starts", async () => {
  const me = user(box(1));
  const { memoryBytes } = JSON.parse((await me.run(["job", "--json"])).stdout);
  const most = ["--memory", `${Math.ceil((0.6 * memoryBytes) / 2 ** 20)}M`];
  const first = await me.submit([
    ...most,
    "--time",
    "1h",
    "--name",
    "big",
    "--",
    ...untilFile(join(me.home, "go")),
  ]);
  const second = await me.submit([...most, "true"]);
  const status = async (id) => JSON.parse((await me.run(["status", "--json", id])).stdout);
  const waiting = await until(async () => {
    const seen = await status(second);
    return seen.expectedStartAt && seen;
  });
  expect(waiting).toMatchObject({ state: "pending", reason: expect.stringContaining("of memory") });
  const { startedAt, expectedStartAt } = await status(first);
  expect(expectedStartAt).toBeNull();
  expect((Date.parse(waiting.expectedStartAt) - Date.parse(startedAt)) / 60_000).toBeCloseTo(60, -0.5);
  const { stdout: shown } = await me.run(["leases"]);
  expect(shown).toMatch(/ (1h|59m\d*s?) +\[big\] local:1 /);
  expect(shown).toMatch(/^1 +1 CPU, [\d.]+ GiB .* local:2 /m);
  await me.run(["cancel", first]);
  expect((await me.run(["wait", second])).status).toBe(0);
});

describe("allot run --time", () => {
  test("gives 124 even if the command then exits with 0", async () => {
    const ran = await allot(["run", "--time", "1s", "sh", "-c", "trap 'exit 0' TERM; sleep 600 & wait"], {
      env: machine(),
    });
    expect(ran).toMatchObject({ status: 124, stderr: "allot: the time limit of 1s is reached\n" });
    expect(await run(["sh", "-c", "exit 3"], { env: machine(), timeSeconds: 600 })).toMatchObject({
      exitCode: 3,
    });
    await expect(run(["true"], { timeSeconds: 0 })).rejects.toMatchObject({ code: "usage" });
  });

  // allot is signalled by its command, so that this cannot come after the limit on a slow machine.
  test.each(["KILL", "STOP"])(
    "holds when allot gets %s, against what ignores TERM or has left",
    async (signal) => {
      const env = box(1);
      const script = `trap '' TERM; setsid sleep 600 3>&- & a=$!; env -i sleep 600 & echo $$ $a $!; kill -s ${signal} $PPID; exec sleep 600`;
      const limited = startAllot(["run", "--gpus", "1", "--time", "2s", "--grace", "0", "sh", "-c", script], {
        env,
      });
      await limited.sees(/^\d+ \d+ \d+$|time limit/m);
      const pids = limited.seen.stdout.match(/\d+/g) ?? [];
      onTestFinished(() => {
        for (const pid of pids.filter(alive)) process.kill(Number(pid), "SIGKILL");
      });
      await take(env);
      await until(() => !pids.some(alive));
      expect(signal === "STOP" ? [124] : [null, 124]).toContain((await limited.done).status);
    },
  );

  test("lets a short run use a kept card, and tells the others why they wait and how long", async () => {
    const env = box(2);
    const holder = startAllot(["run", "--gpus", "1", "--time", "1h", ...HOLD], { env });
    const [, pid] = await holder.sees(/held (\d+)\./);
    // It would outlive allot.
    onTestFinished(() => void process.kill(Number(pid), "SIGKILL"));
    const large = await queue(env, { gpus: 2 });
    expect(large.said[0]).toMatch(
      /GPU 0: .* (1h|59m\d*s?) left, sh .*\n {2}it will start within (1h|59m)\w*, by \d\d:\d\d:\d\d$/,
    );
    const now = (timeSeconds) => run(["true"], { env, gpus: 1, wait: false, timeSeconds });
    const kept = /GPU 1: free, but kept for .*\n {2}a run with --time 5\dm or less could use them now/;
    await expect(now(undefined)).rejects.toThrow(kept);
    // With its grace, it would end after the holder's limit.
    await expect(now(3595)).rejects.toMatchObject(BUSY);
    expect(await now(600)).toMatchObject({ exitCode: 0 });
    const inside = await allot(
      ["run", "--gpus", "1", "--time", "10m", "sh", "-c", '"$0" reserve --time 1h', ALLOT],
      { env },
    );
    expect(inside.stderr).toMatch(/starting ahead of 1 in line.*cannot outlast the lease around it/s);
  });

  test("a waiter takes its gap as soon as a card comes free", async () => {
    const env = box(2);
    await reserve(env);
    const other = await take(env);
    await queue(env, { gpus: 2 });
    const said = [];
    const short = run(["true"], { env, gpus: 1, timeSeconds: 60, onMessage: (text) => said.push(text) });
    await until(() => said.length > 0);
    expect(said[0]).toMatch(/number 2 in line, behind your own reservation \(allot release [\da-f]{8}\)/);
    await other.release();
    expect(await short).toMatchObject({ exitCode: 0 });
  });
});

test("a start that is days away is told with its date", async () => {
  const env = box(1);
  await reserve(env, "--time", "3d");
  const { said } = await queue(env);
  const [, when] = /, by (\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)$/.exec(said[0]) ?? [];
  expect((Date.parse(when) - Date.now()) / 86_400_000).toBeCloseTo(3, 0);
});

test("a reservation is extended as far as it delays no one", async () => {
  const env = box(2);
  const [{ id }] = [await reserve(env), await reserve(env, "--time", "3h")];
  const extend = (time) => allot(["reserve", "--extend", time, id], { env });
  await queue(env, { gpus: 2 });
  expect(await extend("1h")).toMatchObject({ status: 0, stdout: "" });
  expect(await extend("2h")).toMatchObject({
    status: 75,
    stderr: expect.stringMatching(/could delay .*\n {2}--extend 1h\w* would/),
  });
  await queue(env, { gpuIds: ["0"] });
  const { leases, queue: line } = await allotJson(["leases"], { env });
  expect(leases.map(({ timeLeftSeconds }) => Math.round(timeLeftSeconds / 3600))).toEqual([2, 3]);
  const hours = ({ expectedStartAt: at }) => at && Math.round((Date.parse(at) - Date.now()) / 3_600_000);
  expect(line.map(hours)).toEqual([3, null]);
});

test("allot leases shows each card's load, and with --watch its history", async () => {
  const env = box(2);
  const usual = readFileSync(join(env.ALLOT_SYSROOT, "bin/nvidia-smi"), "utf8");
  smi(
    env,
    `case $1 in *utilization*) echo '${uuid(0)}, , 1, 0'; echo '${uuid(1)}, , 1, 97'; exit ;; esac\n${usual}`,
  );
  const watcher = startAllot(["leases", "--watch"], { env });
  await watcher.sees(/^0 .* 0% +▁ .*\n1 .* 97% +█ /m);
  await take(env);
  await watcher.sees(/^0 .* 0% +▁▁+ .* leased/m);
});

test("with no GPU, allot run points to allot shell", async () => {
  await expect(run(["true"], { env: machine(), gpus: 1 })).rejects.toMatchObject({
    hint: expect.stringContaining("allot shell --gpus 1"),
  });
});
