// On the Slurm that has real cgroups, preemption and accounting. Other test files share it.
import { execFileSync } from "node:child_process";
import { chmodSync } from "node:fs";
import { basename } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { attach } from "../../src/submit/submit.js";
import { standIns, untilFile, user } from "../submit/support.js";
import { ALLOT, until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const MiB = 2 ** 20;
const bare = (id) => id.split(":")[1];

/** A user of the cluster, who has `perl hog.pl MIB [SECONDS]` and Slurm's own commands. */
function slurmUser(cluster = "slurm-accounting") {
  const me = user(clusterEnv(cluster));
  me.write("hog.pl", 'my @held; push @held, "x" x 1048576 for 1..$ARGV[0]; sleep($ARGV[1] || 0);');
  const client = (command, ...args) =>
    execFileSync(command, args, { env: me.env, cwd: me.cwd, encoding: "utf8", stdio: "pipe" }).trim();
  const sbatch = (...args) => {
    const id = client("sbatch", "--parsable", ...args);
    onTestFinished(() => void client("scancel", "--quiet", id));
    return id;
  };
  /** The variables with which these scripts take the place of Slurm's clients. */
  const replacing = (scripts) => {
    const { here, calls } = standIns(scripts);
    return { env: { PATH: `${here}:${me.env.PATH}` }, calls };
  };
  return {
    ...me,
    client,
    sbatch,
    replacing,
    /** An squeue that lists nothing is Slurm after MinJobAge. */
    forgotten: replacing({ squeue: "" }).env,
    queueState: (id) => client("squeue", "-h", "-t", "all", "-j", id, "-o", "%T"),
    accounted: (id, field) => client("sacct", "-nP", "--noconvert", "-j", id, "-o", field).split("\n")[0],
  };
}

/** Never too high; and too low only where it says so. */
function expectTrue(used, memoryBytes) {
  expect(used.memoryBytes).toBeGreaterThan(0.4 * memoryBytes);
  expect(used.memoryBytes).toBeLessThan(1.1 * memoryBytes);
  if (!used.lowerBound) expect(used.memoryBytes).toBeGreaterThan(0.9 * memoryBytes);
}

describe("jobs that allot submitted", () => {
  test("a kill for memory is told as such: of one task, of a step, on two nodes, and under a script's srun", async () => {
    const me = slurmUser();
    const hog = ["--memory", "150M", "--", "perl", "hog.pl", "400"];
    me.write("job.sh", "#!/bin/sh\n#SBATCH --mem=150M\nsrun perl hog.pl 400\necho done\n");
    const ids = [
      await me.submit(hog),
      await me.submit(["--nodes", "1", "--tasks", "2", ...hog]),
      await me.submit(["--nodes", "2", ...hog]),
      await me.submit(["--file", "job.sh"]),
    ];
    const ends = await me.json(["wait", ...ids]);
    expect(ends.map(({ state }) => state)).toEqual(ids.map(() => "out-of-memory"));
    const understated = ends
      .slice(1)
      .filter(({ used }) => used.memoryBytes !== null && used.memoryBytes < 100 * MiB && !used.lowerBound);
    expect(understated).toEqual([]);
    expect((await me.run(["wait", ids[3]])).status).not.toBe(0);
  });

  test("the figures of two nodes, and of a script's srun, agree with sacct", async () => {
    const me = slurmUser();
    const work = "perl -e '1 while (times)[0] + (times)[1] < 2'; exec perl hog.pl 300 3";
    me.write("job.sh", `#!/bin/sh\n#SBATCH --mem=500M\nsrun sh -c "${work}"\n`);
    const ids = [
      await me.submit(["--nodes", "2", "--memory", "500M", "--", "sh", "-c", work]),
      await me.submit(["--file", "job.sh"]),
    ];
    for (const { id, state, used } of await me.json(["wait", ...ids])) {
      expect(state).toBe("completed");
      await until(() => me.accounted(bare(id), "State") === "COMPLETED");
      expectTrue(used, Number(me.accounted(`${bare(id)}.0`, "MaxRSS")));
      const [minutes, seconds] = me.accounted(bare(id), "TotalCPU").split(":").map(Number);
      // Slurm counts allot's own processes too.
      expect(used.cpuSeconds).toBeLessThan(1.1 * (60 * minutes + seconds));
      expect(used.cpuSeconds).toBeGreaterThan(id === ids[0] ? 3.6 : 1.8);
    }
  });

  test("a preempted job ends as such, or waits again where it is requeued", async () => {
    const me = slurmUser();
    // With whole nodes, no job of another test is preempted.
    const whole = ["--exclusive", "--memory", "100M"];
    const ended = await me.submit([...whole, "--partition", "main", ...untilFile()]);
    const requeued = await me.submit([...whole, "--partition", "rq", "--requeue", ...untilFile()]);
    for (const id of [ended, requeued]) await me.reaches(id, ({ startedAt }) => startedAt, 120);
    me.sbatch("-p", "high", "-N2", "--exclusive", "--mem=100M", "--wrap", "true");
    expect(await me.run(["wait", ended])).toMatchObject({ status: 143 });
    expect((await me.json(["status", ended])).state).toBe("preempted");
    await me.reaches(requeued, "pending");
    me.write("go", "");
    me.client("scontrol", "update", `job=${bare(requeued)}`, "StartTime=now");
    expect((await me.json(["wait", requeued])).state).toBe("completed");
  });

  test.each(["slurm-accounting", "slurm"])(
    "%s: elements that are removed by hand are cancelled",
    async (cluster) => {
      const me = slurmUser(cluster);
      me.write("items", "x\n".repeat(6));
      const id = await me.submit(["--each", "items", "--extra", "slurm:hold", "true"]);
      me.client("scancel", `${bare(id)}_[2-4]`);
      expect((await me.json(["status", id])).counts).toEqual({ pending: 3, cancelled: 3 });
    },
  );

  test("and so they are once the queue has forgotten them, while those that ran keep their ends", async () => {
    const me = slurmUser();
    me.write("items", "0\n3\n0\n0\n0\n");
    const id = await me.submit(["--each", "items", "--extra", "slurm:hold", "sh", "-c", 'exit "$0"']);
    me.client("scancel", `${bare(id)}_[3-4]`);
    me.client("scontrol", "release", bare(id));
    const states = () => me.client("sacct", "-nPX", "-j", bare(id), "-o", "State").split("\n").sort().join();
    await until(() => states() === "COMPLETED,COMPLETED,FAILED", states, 120);
    const { items } = await me.json(["status", id], me.forgotten);
    expect(items.map(({ state }) => state).join()).toBe("completed,failed,cancelled,cancelled,completed");
  });

  test("a frozen accounting is asked once and warned of, and what it knows is learnt later", async () => {
    const me = slurmUser();
    // The job's own output does not tell of the kill.
    me.write("job.sh", "#!/bin/sh\n#SBATCH --mem=150M\nsrun perl hog.pl 400 >/dev/null 2>&1\nexit 3\n");
    const id = await me.submit(["--file", "job.sh"]);
    const frozen = me.replacing({ sacct: "exec sleep 100" });
    const { status, stderr } = await me.run(["wait", id], frozen.env);
    expect([status, frozen.calls("sacct").length]).toEqual([3, 1]);
    expect(stderr).toContain("the accounting is silent: sacct did not answer within 8 s");
    expect((await me.json(["wait", id])).state).toBe("out-of-memory");
  });

  test("a job whose node cannot reach the records says what to do", async () => {
    const me = slurmUser();
    const id = await me.submit(["--extra", "slurm:hold", "true"]);
    // From 23.02, Slurm would make a missing directory.
    me.client("sh", "-c", 'rmdir "$0" && touch "$0"', `${me.record(id)}/logs`);
    me.client("scontrol", "release", bare(id));
    expect(await me.json(["wait", id])).toMatchObject({
      state: "failed",
      exitCode: null,
      reason: expect.stringContaining("set XDG_STATE_HOME"),
    });
  });
});

test("a framework's tasks meet at the NodeAddr of a node whose name is no host name", async () => {
  const me = slurmUser();
  const show = `"${ALLOT}" run --framework torch printenv MASTER_ADDR`;
  me.write("job.sh", `#!/bin/sh\n${show}\nsrun ${show}\nMASTER_ADDR=n1 ${show}\n`);
  me.sbatch("--wait", "-w", "n1", "--mem=300M", "-o", "out", "job.sh");
  expect(me.read("out")).toBe("127.0.0.1\n127.0.0.1\nn1\n");
});

describe("jobs that allot did not submit", () => {
  test("one is followed to its end, and is known from the accounting after that", async () => {
    const me = slurmUser();
    const header = "#!/bin/sh\n#SBATCH -J a|b -t 5 --mem=300M -o %x-%6j.txt";
    me.write(
      "job.sh",
      `${header}\necho "begun $1"\n${untilFile()[2]} perl hog.pl 200 3; echo over; exit 3\n`,
    );
    const id = me.sbatch("job.sh", "now");
    const logs = me.start(["logs", "-f", id]);
    const output = `${me.cwd}/a|b-${id.padStart(6, "0")}.txt`;
    expect(await me.reaches(id, "running", 120)).toMatchObject({
      command: [`${me.cwd}/job.sh`, "now"],
      output,
    });
    await logs.sees(/begun now/);
    me.write("go", "");
    expect((await me.run(["wait", id])).status).toBe(3);
    expect((await logs.done).stdout).toBe("begun now\nover\n");
    for (const env of [{}, me.forgotten]) {
      const status = await me.json(["status", `slurm:${id}`], env);
      expect(status).toMatchObject({ id: `slurm:${id}`, name: "a|b", state: "failed", exitCode: 3, output });
      expect(status.asked).toMatchObject({ timeSeconds: 300, memoryBytes: 300 * MiB });
      expectTrue(status.used, 204 * MiB);
    }
    expect(me.records()).toEqual([]);
  });

  test("one whose step was killed for its memory has not completed", async () => {
    const me = slurmUser();
    const id = me.sbatch("--mem=100M", "--wrap", "srun perl hog.pl 400\necho done");
    expect(await attach(id, { env: me.env }).wait()).toMatchObject({
      state: "out-of-memory",
      used: { memoryBytes: 100 * MiB, lowerBound: true },
    });
    expect(me.queueState(id)).toBe("COMPLETED");
  });

  test.each(["slurm-accounting", "slurm"])(
    "%s: an array, its elements, --after and cancel",
    async (cluster) => {
      const me = slurmUser(cluster);
      const id = me.sbatch("--hold", "--array=0-3", "--wrap", 'echo "$SLURM_JOB_ID"');
      expect(await me.json(["status", id])).toMatchObject({ counts: { pending: 4 }, reason: "JobHeldUser" });
      const behind = await me.submit(["--after", `${id}_1`, "cat", `slurm-${id}_1.out`]);
      const never = await me.submit(["--after", `${id}_2`, "true"]);
      const local = await me.run(["submit", "--to", "local", "--after", id, "true"]);
      expect(local.stderr).toContain(`local cannot wait for slurm:${id}`);

      expect(await me.json(["cancel", `${id}_2`])).toMatchObject({ id: `slurm:${id}_2`, state: "cancelled" });
      me.client("scontrol", "release", `${id}_[0-1,3]`);
      const ends = await me.json(["wait", `${id}_1`, behind]);
      expect(ends.map(({ state }) => state)).toEqual(["completed", "completed"]);
      const { stdout } = await me.run(["logs", `${id}_1`]);
      expect((await me.run(["logs", behind])).stdout).toBe(stdout);
      expect((await me.json(["status", stdout.trim()])).id).toBe(`slurm:${id}_1`);
      expect((await me.json(["wait", never])).state).toBe("cancelled");
    },
  );

  test("status lists those in the queue, and usage adds up those that ended, each once", async () => {
    const me = slurmUser();
    const name = basename(me.cwd);
    const recorded = await me.submit(["--name", name, "--extra", "slurm:hold", "true"]);
    const held = me.sbatch("-J", name, "--hold", "--array=1-2", "--wrap", "true");
    const over = [
      me.sbatch("-J", name, "--wrap", "sleep 2"),
      await me.submit(["--name", name, "sleep", "2"]),
    ];
    await me.run(["wait", ...over]);

    const rows = (await me.run(["status"])).stdout.split("\n").filter((row) => row.includes(name));
    expect(rows.map((row) => row.split(" ")[0]).sort()).toEqual([recorded, `slurm:${held}`, over[1]].sort());
    expect((await me.json(["status"])).map(({ id }) => id)).toEqual([recorded, over[1]]);
    await until(() => me.accounted(over[0], "State") === "COMPLETED");
    for (const env of [{}, me.forgotten]) {
      const { groups } = await me.json(["usage", "--since", "5m"], env);
      expect(groups.find((group) => group.name === name).jobs).toBe(2);
    }
  });

  test("another user's job is not found, and so is not cancelled", async () => {
    const me = slurmUser();
    chmodSync(me.cwd, 0o777);
    const asNobody = ["--reuid=nobody", "--regid=nogroup", "--clear-groups"];
    const id = me.client("setpriv", ...asNobody, "sbatch", "--parsable", "--hold", "--wrap", "true");
    onTestFinished(() => void me.client("scancel", id));
    await until(() => me.accounted(id, "State") === "PENDING");
    const refused = await me.run(["cancel", id]);
    expect([refused.status, me.queueState(id)]).toEqual([1, "PENDING"]);
    expect(refused.stderr).toContain("slurm knows no such job of yours");
    await expect(attach(id, { env: me.env }).status()).rejects.toMatchObject({ code: "not-found" });
  });
});
