import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { GiB } from "../../src/units/memory.js";
import { endedRecord } from "../submit/ended-records.js";
import { user } from "../submit/support.js";
import { ALLOT, exec } from "../support/allot.js";

const FAILED = { state: "failed", exitCode: 1 };
const DAY = 86_400_000;
const card = (utilization, memoryBytes = 0) => ({ uuid: "GPU-1", memoryBytes, utilization });

/** A file that was last written before any job ended. */
function oldFile(me, name, text) {
  me.write(name, text);
  utimesSync(join(me.cwd, name), 1, 1);
}

describe("one job", () => {
  test("shows each card, and ends with advice", async () => {
    const me = user();
    const gpus = [card(0.82, 29 * GiB), card(0)];
    endedRecord(me, "slurm:1", { gpus: 2 }, [{ gpus }]);
    const advice = "1 of 2 GPUs was used; ask for --gpus 1, or start a task on each with --framework torch";
    const { stdout } = await me.run(["status", "1"]);
    expect(stdout).toMatch(/GPU 0 +29 GiB at its peak, 82% busy\nGPU 1 +0 B at its peak, 0% busy\n/);
    expect(stdout.split("\n").at(-2)).toBe(`Advice  ${advice}`);
    expect(await me.json(["wait", "1"])).toMatchObject({
      asked: { gpus: 2 },
      used: { gpus, lowerBound: false },
      warned: false,
      lastLines: null,
      failedRank: null,
      advice: [advice],
    });
  });

  test("that a scheduler ended for its memory used at least what it asked for", async () => {
    const me = user();
    const end = { state: "out-of-memory", exitCode: 137, memoryBytes: GiB };
    endedRecord(me, "slurm:1", { memory: "4G" }, [end]);
    endedRecord(me, "local:2", { memory: "4G" }, [end]);
    expect((await me.run(["status", "1"])).stdout).toMatch(/Memory +at least 4 GiB of 4 GiB/);
    expect((await me.json(["status"])).map(({ used }) => used)).toMatchObject([
      { memoryBytes: 4 * GiB, lowerBound: true, gpus: null },
      { memoryBytes: GiB, lowerBound: false },
    ]);
  });

  test("that left no word of its end used at least what it last told", async () => {
    const me = user();
    endedRecord(me, "slurm:1", {}, [
      { state: "timeout", endedAt: undefined, cpuSeconds: 60, lowerBound: undefined },
    ]);
    expect((await me.run(["status", "1"])).stdout).toMatch(/CPU +at least 1m,/);
  });

  test("that exited 0 after its warning is completed, with a doubt", async () => {
    const me = user();
    endedRecord(me, "local:1", {}, [{ warned: true }]);
    endedRecord(me, "local:2", {}, [{}, { warned: true }]);
    const { status, stderr } = await me.run(["wait", "1", "2"]);
    expect(status).toBe(0);
    expect(stderr).toContain("local:1 completed: warned of its time limit, and may not have finished");
    expect(stderr).toMatch(/local:2 completed: 2 completed; some were warned.*warned: local:2_2\n/s);
  });

  test("gets advice in the flags that were typed, not those that a framework made of them", async () => {
    const me = user();
    const asked = { nodes: 1, tasksPerNode: 2, cpusPerNode: 16, gpusPerNode: 2, memory: "1G" };
    const directory = endedRecord(me, "slurm:1", asked, [{ cpuSeconds: 7200 }]);
    const spec = {
      ...JSON.parse(readFileSync(join(directory, "record.json"), "utf8")),
      ...{ fileRequest: {}, defaults: {}, run: {}, profile: null, cleanEnv: false, maxRunning: null },
      requests: [{ fields: { cpus: 16, gpus: 2, memory: "1G" } }],
      directory: me.cwd,
    };
    writeFileSync(join(directory, "spec.json"), JSON.stringify(spec));
    expect((await me.json(["status", "1"])).advice).toEqual(["2 of 16 CPUs were busy; ask for --cpus 2"]);
  });
});

describe("the last lines", () => {
  test("name their rank, and cannot drive the terminal", async () => {
    const me = user();
    const lastLines = ["\x1b[31mValueError\x1b[0m: bad\x1b]0;title\x07", "a\bb\x9b"];
    endedRecord(me, "slurm:1", { tasks: 4 }, [{ ...FAILED, lastLines, failedRank: 2 }]);
    const shown = "Last lines of slurm:1, where rank 2 failed first:\n  ValueError: bad\n  a b\n";
    expect((await me.run(["status", "1"])).stdout).toContain(shown);
    expect((await me.run(["wait", "1"])).stderr).toContain(shown);
  });

  test("come from the job's own files where it recorded none", async () => {
    const me = user();
    endedRecord(me, "slurm:1", {}, [FAILED]);
    oldFile(me, "1_0.out", `${"line\n".repeat(5000)}10%\r20%\r\n\nKilled`);
    endedRecord(me, "slurm:2", {}, [FAILED], { errors: "errors" });
    oldFile(me, "2_0.out", "output\n");
    oldFile(me, "errors", "error\n");
    endedRecord(me, "slurm:3", {}, [FAILED]);
    me.write("3_0.out", "a later job's\n");
    endedRecord(me, "slurm:4", {}, [{ ...FAILED, seconds: 1e6 }]);
    execFileSync("mkfifo", [join(me.cwd, "4_0.out")]);
    endedRecord(me, "slurm:5", {}, [{ state: "cancelled" }]);
    oldFile(me, "5_0.out", "output\n");
    const statuses = await me.json(["status", "1", "2", "3", "4", "5"]);
    expect(statuses.map(({ lastLines }) => lastLines)).toEqual([
      [...Array(8).fill("line"), "20%", "Killed"],
      ["error"],
      null,
      null,
      null,
    ]);
  });

  test("of a sweep are those of its first failure, under its table", async () => {
    const me = user();
    endedRecord(me, "slurm:1", {}, [
      {},
      { state: "cancelled" },
      FAILED,
      { ...FAILED, lastLines: ["fourth"] },
    ]);
    oldFile(me, "1_3.out", "third\n");
    expect((await me.run(["status", "1"])).stdout).toMatch(
      /slurm:1_4 .*\n\nCOUNT .*\n1 +cancelled +2\n.* 3 +third\n.* 4 +fourth\n\nLast lines of slurm:1_3:\n {2}third\n$/,
    );
  });

  test("are not repeated after the output", async () => {
    const args = ["submit", "--to", "local", "--wait", "--", "sh", "-c", "echo broken >&2; exit 3"];
    const { stdout, stderr } = await user().run(args);
    expect(stdout).toBe("broken\n");
    expect(stderr).not.toContain("broken");
  });
});

test("a command that is too long for a listing loses its directories before its end", async () => {
  const me = user();
  const environment = "/home/ann/miniforge3/envs/work";
  const command = [`${environment}/bin/python`, `${environment}/share/fit.py`, "data/a"];
  endedRecord(me, "slurm:1", {}, [{}], { command });
  endedRecord(me, "slurm:2", {}, [{}], { command: ["/opt/solve"] });
  for (const listing of ["status", "usage"]) {
    const { stdout } = await me.run([listing]);
    expect(stdout).toContain("python fit.py data/a");
    expect(stdout).toContain("/opt/solve");
  }
});

describe("usage", () => {
  function withJobs() {
    const me = user();
    const used = { cpuSeconds: 3600, memoryBytes: GiB };
    endedRecord(me, "slurm:1", { cpus: 4, memory: "8G" }, [used, used, { ...used, lowerBound: true }, {}]);
    endedRecord(me, "slurm:2", { name: "train", gpus: 2 }, [{ ...used, gpus: [card(0.5), card(0)] }]);
    endedRecord(me, "slurm:3", { name: "train", gpus: 2 }, [{ ...used, gpus: [card(0.5), card(null)] }]);
    endedRecord(me, "slurm:4", { cpus: 64 }, [used], { submittedAt: Date.now() - 8 * DAY });
    const unstarted = { state: "cancelled", startedAt: undefined, endedAt: undefined, seconds: 0 };
    endedRecord(me, "slurm:5", { cpus: 64 }, [unstarted]);
    return me;
  }

  test("adds up item by item, worst first, and leaves out what is not known in full", async () => {
    const me = withJobs();
    const none = { asked: null, used: null, leftOut: 0 };
    expect((await me.json(["usage"])).groups).toEqual([
      {
        name: "train",
        jobs: 2,
        cpuHours: { asked: 2, used: 2, leftOut: 0 },
        memoryGibHours: none,
        gpuHours: { asked: 2, used: 0.5, leftOut: 1 },
      },
      {
        name: expect.stringContaining("./step"),
        jobs: 4,
        cpuHours: { asked: 8, used: 2, leftOut: 2 },
        memoryGibHours: { asked: 16, used: 2, leftOut: 2 },
        gpuHours: none,
      },
    ]);
    expect((await me.json(["usage", "--since", "9d"])).groups[0].name).toBe("./solve");
  });

  test("has bars on a terminal only", async () => {
    const me = withJobs();
    const { stdout, stderr } = await me.run(["usage"]);
    expect(stdout).toMatch(/^train +2 +2 of 2 \(100%\) +- +0.5 of 2 \(25%\)$/m);
    expect(stderr).toContain(
      "2 jobs from the CPU hours, 2 jobs from the memory GiB hours, 1 job from the GPU hours",
    );
    const onTerminal = await exec("script", ["-qec", `'${ALLOT}' usage`, "/dev/null"], { env: me.env });
    expect(onTerminal.stdout).toContain("██░░░░░░ 0.5 of 2 (25%)");
  });
});

describe("the index of ended records", () => {
  function withOldJobs() {
    const me = user();
    const directories = Array.from({ length: 25 }, (_, at) => endedRecord(me, `slurm:${at + 2}`, {}, [{}]));
    return { me, directories, index: join(me.state, "ended.json") };
  }

  test("changes no listing, whether it is whole, damaged or cannot be written", async () => {
    const { me, index } = withOldJobs();
    const first = await me.run(["status"]);
    expect(first.stderr).toBe("allot: 5 older jobs not shown; add --all\n");
    expect(await me.run(["status"])).toEqual(first);
    writeFileSync(index, '[null, 3, {"tag": 1}]');
    expect(await me.run(["status"])).toEqual(first);
    rmSync(index);
    mkdirSync(index);
    expect(await me.run(["status"])).toEqual(first);
  });

  test("spares the old records a reading, until --all", async () => {
    const { me, directories } = withOldJobs();
    await me.run(["status"]);
    writeFileSync(join(directories[0], "record.json"), "{");
    expect((await me.run(["status"])).stderr).not.toContain("damaged");
    expect((await me.run(["usage", "--since", "1h"])).stderr).not.toContain("damaged");
    expect((await me.run(["status", "--all"])).stderr).toContain("the record of slurm:2 is damaged");
    expect((await me.run(["status"])).stderr).toContain("the record of slurm:2 is damaged");
  });

  test("follows what another allot adds and removes, and hides no job that still runs", async () => {
    const { me, directories } = withOldJobs();
    // A dispatcher on another machine, which is taken to live.
    const running = endedRecord(me, "local:1", {}, [{ state: undefined, endedAt: undefined }]);
    writeFileSync(join(running, "dispatcher.json"), JSON.stringify({ host: "elsewhere", at: Date.now() }));
    await me.run(["status"]);
    for (const directory of directories.slice(-3)) rmSync(directory, { recursive: true });
    endedRecord(me, "slurm:40", {}, [{}]);
    const ended = Array.from({ length: 19 }, (_, at) => `slurm:${at + 5}`);
    expect((await me.json(["status"])).map(({ id }) => id)).toEqual(["local:1", ...ended, "slurm:40"]);
    expect((await me.json(["status", "--prune", "0s"])).pruned).toHaveLength(23);
    rmSync(running, { recursive: true });
  });
});
