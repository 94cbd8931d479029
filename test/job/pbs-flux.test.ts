// Jobs as OpenPBS and Flux really set them up: see fixtures/pbs and fixtures/flux.
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { plainFiles } from "../../scripts/fake-machine.mjs";
import { openHost } from "../../src/host/host.js";
import { getJob, plan } from "../../src/index.js";
import { detect } from "../../src/job/job.js";
import { jobNodes } from "../../src/job/nodes.js";
import { saveSnapshot } from "../../src/job/snapshot.js";
import { LAUNCHING } from "../../src/schedulers/tables/launch.js";
import { GiB } from "../../src/units/memory.js";
import { standIns, user } from "../submit/support.js";
import { ALLOT, allot, allotJson, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { recorded, recordedCall } from "../support/recorded.js";
import { batch } from "./support.js";

type Variables = Record<string, string>;

interface PbsRecord {
  id: string;
  hostname: string;
  env: Variables;
  nodefile: string | null;
  qstat: Variables;
  holds: Record<string, { cpus: number; gpus: number; memoryBytes: number | null }>;
}

interface FluxRecord {
  id: string;
  hostname: string;
  env: Variables;
  cpusAllowed: string;
  parents: [name: string, cpus: string][];
  R: { execution: { starttime: number } };
  taskmap?: string;
  timeleft: string;
  holds: Record<string, { cores: number; gpus: number }>;
  expect: object;
}

const PBS = recorded<PbsRecord>("pbs/environments");
const FLUX = recorded<FluxRecord>("flux/environments");
const named = <Entry extends { id: string }>(entries: Entry[], id: string) =>
  entries.find((each) => each.id === id) as Entry;
const printing = (text: string) => `cat <<'END'\n${text}\nEND`;

function at(milliseconds: number): void {
  vi.useFakeTimers({ now: milliseconds, toFake: ["Date"] });
  onTestFinished(() => void vi.useRealTimers());
}

/** One of the recorded cluster's nodes, where node1 has no cards. */
function node(hostname: string, cpus: number, files: Variables, clients: Variables, variables: Variables) {
  const own = {
    ...plainFiles(cpus),
    "/proc/meminfo": `MemTotal: ${64 * 1024 * 1024} kB\n`,
    "/proc/sys/kernel/hostname": hostname,
    ...files,
  };
  const made = machine({ gpus: hostname === "node1" ? 0 : 4, files: own });
  const { here, calls } = standIns(clients);
  return { calls, env: { ...variables, ...made, PATH: `${here}:${made.PATH}` } };
}

function inPbs({ hostname, env, qstat }: PbsRecord, clients: Variables = {}, files: Variables = {}) {
  // The first node has the file, though its pbsdsh tasks are not told of it.
  const nodefile = PBS.find((each) => each.env.PBS_JOBID === env.PBS_JOBID && each.nodefile)?.nodefile ?? "";
  const attributes = Object.entries({ ...qstat, Variable_List: "TOKEN=secret" }).map(
    ([name, value]) => `    ${name} = ${value}`,
  );
  const nodes = recorded("pbs/cluster")
    .find(({ command }) => command === "pbsnodes -a")
    ?.stdout.split("\n\n");
  const answers = {
    qstat: printing([`Job Id: ${env.PBS_JOBID}`, ...attributes].join("\n")),
    pbsnodes: printing(nodes?.find((block) => block.startsWith(hostname)) ?? ""),
  };
  return node(
    hostname,
    16,
    { [`/var/spool/pbs/aux/${env.PBS_JOBID}`]: nodefile, ...files },
    { ...answers, ...clients },
    env,
  );
}

function inFlux({ hostname, env, cpusAllowed, parents, R, taskmap = "" }: FluxRecord, files: Variables = {}) {
  const status = (name: string, cpus: string, parent: number) =>
    `Name:\t${name}\nPPid:\t${parent}\nCpus_allowed_list:\t${cpus}\n`;
  const chain = parents.map(([name, cpus], depth) => [
    `/proc/${depth + 2}/status`,
    status(name, cpus, depth + 3),
  ]);
  const answers = {
    "*R": JSON.stringify(R),
    "*taskmap*": taskmap,
    "*list-ids*":
      recorded("flux/jobs").find(({ what, stdout }) => what === "running" && stdout.startsWith('{"t_'))
        ?.stdout ?? "",
  };
  const cases = Object.entries(answers).map(([pattern, text]) => `${pattern}) ${printing(text)}\n;;`);
  const processes = {
    "/proc/self/status": status("node", cpusAllowed, 2),
    ...Object.fromEntries(chain),
    ...files,
  };
  return node(hostname, 2, processes, { flux: `case "$*" in ${cases.join(" ")} esac` }, env);
}

test.for(PBS)("OpenPBS: $id", (record) => {
  const host = openHost(inPbs(record).env);
  const found = detect(host);
  const holds = record.holds[record.hostname];
  const isTask = record.id.includes("pbsdsh");
  const tasks = isTask && record.id.startsWith("two-hybrid") ? 2 : 1;
  expect(found.job).toMatchObject({
    kind: isTask ? "task" : "batch",
    hosts: Object.keys(record.holds),
    cpus: Number(holds?.cpus) / tasks,
    gpus: holds?.gpus,
    memoryBytes: holds?.memoryBytes ?? 64 * GiB,
    ...(isTask && {
      rank: record.hostname === "node1" ? 0 : tasks,
      worldSize: 2 * tasks,
      localWorldSize: tasks,
    }),
    warnings: [],
  });
  const shares = Object.entries(record.holds).map(([name, { cpus, gpus }]) => ({ host: name, cpus, gpus }));
  if (!isTask) expect(jobNodes(host, found)).toEqual(shares);
});

test.each([
  ["mpi-plain", "node1:1 node1:1 node1:1 node1:1 node2:1 node2:1 node2:1 node2:1"],
  ["mpi2", "node2:4 node2:4"],
  ["omp2", "node3:2"],
  ["unlike", "node1:2 node2:8"],
  ["unlike-big-head", "node1:8 node2:2"],
  ["interleaved", "node1:2 node1:2 node2:2"],
  ["mpi0", "node3:1 node3:1 node3:1 node3:1"],
])("OpenPBS: the tasks and threads of %s", (id, expected) => {
  const { tasks } = plan({ env: inPbs(named(PBS, id)).env });
  expect(tasks.map(({ host, threads }) => `${host}:${threads?.native}`).join(" ")).toBe(expected);
});

test("OpenPBS: pbsdsh is given a host's line in the node file", () => {
  const reach = (id: string, host: string) =>
    LAUNCHING.pbs.remoteShell?.args(host, detect(openHost(inPbs(named(PBS, id)).env)).allocation);
  expect([reach("interleaved", "node2"), reach("mpi0", "node3")]).toEqual([
    ["-n", "1"],
    ["-n", "0"],
  ]);
  expect(() => reach("mpi0", "node2")).toThrow("has no line in PBS_NODEFILE");
});

test.each([
  ["gives out its nodes whole", "node3\n     resources_available.ngpus = 4\n     sharing = force_exclhost"],
  ["does not count GPUs", "node3\n     sharing = default_shared"],
])("PBS: a job that asks for no GPU keeps the cards at a site that %s", (_, listing) => {
  expect(getJob({ env: inPbs(named(PBS, "omp2"), { pbsnodes: printing(listing) }).env }).gpus).toBe(4);
});

test("PBS: a script whose chunk has ncpus=0 does not take the node's CPUs", () => {
  const record = named(PBS, "ncpus4");
  const qstat = { ...record.qstat, exec_vnode: `(${record.hostname}:ncpus=0)` };
  expect(getJob({ env: inPbs({ ...record, qstat }).env }).cpus).toBe(1);
});

test("PBS: with no answer from the server, the variables are used, and a doubt is told", () => {
  const { stderr } = recordedCall("pbs/messages", "the server is down");
  const job = getJob({
    env: inPbs(named(PBS, "two-hybrid"), { qstat: `${printing(stderr)}\nexit 255` }).env,
  });
  expect(job).toMatchObject({
    cpus: 8,
    warnings: [expect.stringMatching(/may be too many: .*Connection refused/)],
  });
});

test("PBS: a node's tasks ask the server once between them, and nothing keeps the job's variables", async () => {
  const record = named(PBS, "ncpus4");
  const { env, calls } = inPbs(record);
  mkdirSync(join(env.ALLOT_SYSROOT, `${record.env.TMPDIR}`), { recursive: true, mode: 0o700 });
  const patient = { ...env, ALLOT_PROBE_SECONDS: "60" };
  const jobs = await Promise.all([1, 2, 3].map(() => allotJson(["job"], { env: patient })));
  expect(jobs.map(({ memoryBytes }) => memoryBytes)).toEqual([2 * GiB, 2 * GiB, 2 * GiB]);
  const snapshot = scratch();
  saveSnapshot(snapshot, env);
  expect(calls("qstat")).toHaveLength(1);
  expect(readFileSync(join(snapshot, "allot-snapshot.json"), "utf8")).not.toContain("secret");

  at(Date.parse(`${record.qstat.stime}`) + 45_000);
  expect(getJob({ env: { ALLOT_SYSROOT: snapshot } })).toMatchObject({ cpus: 4, timeLeftSeconds: 555 });
});

test("PBS: two jobs whose cards no mask names get different ones", async () => {
  const { env } = inPbs(named(PBS, "gpu1"));
  const show = 'echo "$CUDA_VISIBLE_DEVICES"';
  // The inner run stands for another job on the node, which has none of the first one's variables.
  const other = `env -u CUDA_VISIBLE_DEVICES -u ALLOT_LEASE -u ALLOT_SCOPE "$0" run -- sh -c '${show}'`;
  const { stdout } = await allot(["run", "--", "sh", "-c", `${show}; ${other}`, ALLOT], { env });
  expect(stdout).toMatch(/^(GPU-[\w-]+)\n(?!\1)GPU-[\w-]+\n$/);
});

test("PBS: every node's output arrives, though pbsdsh passes none on and misses the end", async () => {
  const record = named(PBS, "unlike-big-head");
  const other = inPbs({ ...record, hostname: "node2" }).env;
  const pbsdsh = `shift 2; env -i PBS_JOBID=$PBS_JOBID PBS_NODEFILE=$PBS_NODEFILE NCPUS=2 PATH=$PATH ALLOT_SYSROOT=${other.ALLOT_SYSROOT} "$@" >/dev/null 2>&1; exec sleep 600`;
  const env = { ...inPbs(record, { pbsdsh }).env, HOME: scratch() };
  const task = 'echo "$ALLOT_RANK has $OMP_NUM_THREADS"; echo "error $ALLOT_RANK" >&2';
  const { status, stdout, stderr } = await allot(["run", "--", "sh", "-c", task], { env });
  expect([status, stdout.trim().split("\n").sort()]).toEqual([0, ["0 has 8", "1 has 2"]]);
  expect(stderr).toContain("error 1\n");
});

test.for(FLUX)("Flux: $id", (record) => {
  const { starttime } = record.R.execution;
  at(starttime * 1000);
  const host = openHost(inFlux(record).env);
  const found = detect(host);
  const mask = `${record.env.CUDA_VISIBLE_DEVICES}`;
  expect(found.job).toMatchObject({
    ...record.expect,
    hosts: Object.keys(record.holds),
    gpus: mask === "-1" ? 0 : mask.split(",").length,
    name: "running",
    timeLeftSeconds: record.timeleft.startsWith("4294967295") ? null : expect.closeTo(600, -1),
    warnings: [],
  });
  const shares = Object.entries(record.holds).map(([name, { cores, gpus }]) => ({
    host: name,
    cpus: cores,
    gpus,
  }));
  if (found.job.kind === "batch") expect(jobNodes(host, found)).toEqual(shares);
});

test.each([
  ["run-gpu-pertask-1", ["2", "3"]],
  ["run-gpu-1", ["1"]],
])("Flux: the cards of the task %s", (id, cards) => {
  expect(plan({ env: inFlux(named(FLUX, id)).env }).tasks[0]?.gpuIds).toEqual(cards);
});

test("Flux: a core counts with all of its threads", () => {
  const threads = { "/sys/devices/system/cpu/cpu0/topology/thread_siblings_list": "0-1\n" };
  expect(getJob({ env: inFlux(named(FLUX, "run-off-0"), threads).env }).cpus).toBe(2);
});

test.each([
  ["1:48 L", 6480],
  ["0:20 E", null],
  ["-", null],
])("LSF: the time left, where bjobs says %s", (said, seconds) => {
  at(1_800_000_000_000);
  const { env, calls } = node(
    "node1",
    4,
    {},
    { bjobs: `echo '${said}'` },
    { LSB_JOBID: "7", LSB_JOBINDEX: "2" },
  );
  detect(openHost(env));
  expect(calls("bjobs"), "only a caller that wants the time asks").toEqual([]);
  expect(getJob({ env }).timeLeftSeconds).toBe(seconds);
  expect(calls("bjobs")).toEqual(["bjobs -noheader -o time_left 7[2]"]);
});

test("a time limit that allot told of holds in that job alone", () => {
  at(1_800_000_000_000);
  const left = (variables: Variables) => getJob({ env: { ...machine(), ...variables } }).timeLeftSeconds;
  expect(left({ ALLOT_END_TIME: "1800000090" })).toBe(90);
  expect(left({ ALLOT_END_TIME: "1800000090 76", ...batch() })).toBe(90);
  expect(left({ ALLOT_END_TIME: "1800000090 75", ...batch() })).toBeNull();
});

test("a job in the local queue knows its time left, and one that it sends does not inherit it", async () => {
  const me = user();
  const inner = `"$0" job timeLeftSeconds; "$0" submit --wait -- sh -c '"$0" job timeLeftSeconds || echo none' "$0"`;
  const { stdout } = await me.run(
    ["submit", "--wait", "--time", "1h", "--", "sh", "-c", inner, ALLOT],
    machine({ cpus: 4 }),
  );
  expect(stdout).toMatch(/^3[56]\d\d$.*^none$/ms);
});
