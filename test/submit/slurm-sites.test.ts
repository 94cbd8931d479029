// Slurm's clients as sites wrap them, and several clusters. The clients are stand-ins, after Slurm's source.
import { appendFileSync, renameSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { slurmControl } from "../../src/schedulers/slurm/control.js";
import { listUnrecorded } from "../../src/submit/follow/unrecorded.js";
import { attach, submit } from "../../src/submit/submit.js";
import { machine } from "../support/machine.js";
import { standIns, user } from "./support.js";

/** Each job waits on the cluster that sbatch names, until it is cancelled there. */
const CLIENTS = {
  sbatch: `for script; do :; done
    answer=$(sed -n "$(grep -c ^sbatch "$HERE/calls")p" "$HERE/answers"); cluster=\${answer#*;}
    [ "$cluster" != "$answer" ] || cluster=home
    echo "\${answer%;*}|N/A|PENDING|0|0:00|Priority|$script" >>"$HERE/queue-$cluster"; echo "$answer"`,
  squeue: `[ "$1" = -M ] && clusters=$2 || clusters=\${SLURM_CLUSTERS:-home}
    for name in $(echo "$clusters" | tr , ' '); do echo "CLUSTER: $name"; cat "$HERE/queue-$name" 2>/dev/null; done; :`,
  scancel: `[ "$1" = -M ] && name=$2 || name=home; sed -i s/PENDING/CANCELLED/ "$HERE/queue-$name"`,
  sacct: "echo 'Slurm accounting storage is disabled' >&2; exit 1",
  scontrol: "echo 'ClusterName = home'; echo 'MaxArraySize = 3'",
};

/** `answers` are sbatch's, in turn. */
function site(answers: string[], clients = {}) {
  const slurm = standIns({ ...CLIENTS, ...clients });
  writeFileSync(`${slurm.here}/answers`, `${answers.join("\n")}\n`);
  const { env, cwd } = user(slurm.env);
  const send = (clusters?: string, options = {}) =>
    submit(["true"], { to: "slurm", cwd, env: { ...env, SBATCH_CLUSTERS: clusters }, ...options });
  return { ...slurm, env, send };
}

describe("several clusters", () => {
  test.each([["east,west"], ["all"], ["west"], [undefined]])(
    "a job that was offered to %s is followed and cancelled where sbatch put it",
    async (clusters) => {
      const { send, calls } = site(["501;west"]);
      const job = await send(clusters);
      expect(await job.status()).toMatchObject({ id: "slurm:501", state: "pending" });
      await job.cancel();
      expect(calls("scancel")).toEqual(["scancel -M west 501"]);
    },
  );

  test("two jobs with one number each keep a name of their own", async () => {
    const { send, calls, env } = site(["501;east", "501;west", "501"]);
    const ids = [(await send("east")).id, (await send("west")).id, (await send()).id];
    expect(ids).toEqual(["slurm:501", "slurm:501-west", "slurm:501-here"]);
    await attach("slurm:501-west", { env }).cancel();
    expect(calls("scancel")).toEqual(["scancel -M west 501"]);
    const statuses = await Promise.all(ids.map((id) => attach(id, { env }).status()));
    expect(statuses.map(({ state }) => state)).toEqual(["pending", "cancelled", "pending"]);
  });

  test("a job that goes by such a name is not also listed as one that allot did not submit", async () => {
    const squeue = `sed 's/$/|||||||||||||||/' "$HERE/queue-home" | tr '|' '\\037'`;
    const { send, env, here } = site(["501;east", "501"], { squeue });
    await send("east");
    expect((await send()).id).toBe("slurm:501-here");
    appendFileSync(`${here}/queue-home`, "502|N/A|PENDING|0|0:00|Priority|/home/me/other.sh\n");
    const { submissions } = await listUnrecorded({ ...env, SLURM_CONF: `${here}/answers` });
    expect(submissions.map((each) => each.idOf())).toEqual(["slurm:502"]);
  });

  test("on the login node of a cluster that shares the home, a job is still its own cluster's", async () => {
    const { send, calls, env, here } = site(["501", "501", "7"]);
    const at = (name) => ({
      ...env,
      ...machine({ files: { "/etc/slurm/slurm.conf": `ClusterName=${name}\n` } }),
      PATH: env.PATH,
    });
    const first = await send(undefined, { env: at("east") });
    renameSync(`${here}/queue-home`, `${here}/queue-east`);
    expect((await send(undefined, { env: at("west") })).id).toBe("slurm:501-west");
    await send(undefined, { env: at("west"), after: first.id });
    expect(calls("sbatch")[2]).toMatch(/--clusters=east .*afterok:501/);
    await attach(first.id, { env: at("west") }).cancel();
    expect(calls("scancel")).toEqual(["scancel -M east 501"]);
  });

  test("where sbatch named no cluster, the job is told from another of its number by its script", async () => {
    const { send, calls, here } = site(["501;west"], { sbatch: `(${CLIENTS.sbatch}) >/dev/null` });
    writeFileSync(`${here}/queue-east`, "501|N/A|RUNNING|0|0:10|None|/home/me/other.sh\n");
    const job = await send("west,east");
    expect((await job.status()).state).toBe("pending");
    await job.cancel();
    expect(calls("scancel")).toEqual(["scancel -M west 501"]);
  });

  test("a number that two clusters have, with no record to tell them apart, is neither cancelled nor accounted", async () => {
    const { env, here, calls } = site([], {
      sacct: "printf '501|COMPLETED|0:0\\n501|FAILED|1:0\\n7|FAILED|1:0\\n'",
    });
    for (const name of ["east", "west"])
      writeFileSync(`${here}/queue-${name}`, "501|N/A|RUNNING|0|0:10|None|x\n");
    const both = { env: { ...env, SLURM_CLUSTERS: "east,west" }, settings: {}, unreachable: /never/ };
    const jobs = [{ id: "501", array: false }];
    await expect(slurmControl.cancel(jobs, both)).rejects.toThrow("east and west each have a job 501");
    expect(calls("scancel")).toEqual([]);
    expect(await slurmControl.history(jobs, Date.now(), both)).toMatchObject([{ id: "7" }]);
  });

  test("a sweep's later parts follow its first, and one that a site sends elsewhere is taken back", async () => {
    const { send, calls } = site(["5;west", "6;west", "5;east"]);
    await expect(send("east,west", { each: [1, 2, 3, 4, 5] })).rejects.toThrow(/went to east, not to west/);
    expect(calls("sbatch").map((call) => call.includes("--clusters=west"))).toEqual([false, true, true]);
    expect(calls("scancel")).toEqual(["scancel -M east 5"]);
  });

  test("a job goes to the cluster of the job that it waits for, or is refused", async () => {
    const { send, calls } = site(["501;west", "502;west", "9", "10;home"]);
    const { id } = await send("east,west");
    await send("east,west", { after: id });
    expect(calls("sbatch")[1]).toMatch(/--clusters=west .*afterok:501/);
    await expect(send("east", { after: id })).rejects.toThrow("for east cannot wait for jobs on west");
    const near = await send();
    await expect(send("west", { after: near.id })).rejects.toThrow("for west cannot wait for jobs on home");
    expect((await send("home", { after: near.id })).id).toBe("slurm:10");
  });
});

test.each([
  [
    "\n---\n  Welcome to Cluster 3\n---\n\nSun Jul  7 03:08:22 2019 [INFO4] cred added\n132826\n",
    "132826",
    undefined,
  ],
  ["Submitted batch job 3969\n", "3969", undefined],
  ["Submitted batch job 3969 on cluster west\n", "3969", "west"],
])("sbatch's answer %j", (stdout, id, cluster) => {
  expect([slurmControl.idIn(stdout), slurmControl.clusterIn(stdout)]).toEqual([id, cluster]);
});

test("a plug-in's words on standard error are no id and no refusal", async () => {
  const { send } = site([], { sbatch: "printf 'sbatch: Checking ...\\n2\\n' >&2; echo 23401" });
  expect((await send()).id).toBe("slurm:23401");
});

test.each([
  ["slurmstepd: error: *** JOB 77 ON n1 CANCELLED AT 2026-01-05T10:00:00 ***", "cancelled"],
  [
    "[2026-01-05T10:00:00.120] error: *** JOB 77 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE to SIGNAL Terminated ***",
    "cancelled",
  ],
  [
    "[2026-01-05T10:00:00.120] error: *** JOB 77 ON n1 CANCELLED AT 2026-01-05T10:00:00 DUE TO TIME LIMIT ***",
    "timeout",
  ],
])("with no accounting, a forgotten job's log tells its end: %s", async (line, state) => {
  const { send, calls } = site(["77"], { squeue: "" });
  const job = await send();
  writeFileSync(/--output=(\S+)/.exec(calls("sbatch")[0])[1], `${line}\n`);
  expect((await job.status()).state).toBe(state);
});

test.each([
  [
    "a forgotten job that was cancelled by a user's id",
    { squeue: "", sacct: "echo '78|CANCELLED by 1500|0:0|0|00:00:00|'" },
    "cancelled",
  ],
  ["a waiting job whose id an older one had", { sacct: "echo '78|COMPLETED|0:0|50|00:00:40|'" }, "pending"],
])("the accounting and %s", async (_, clients, state) => {
  expect((await (await site(["78"], clients).send()).status()).state).toBe(state);
});
