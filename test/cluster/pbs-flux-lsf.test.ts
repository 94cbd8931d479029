// OpenPBS's and Flux's answers were recorded. Torque's and LSF's are written from their manuals.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { getCluster } from "../../src/cluster/cluster.js";
import { fit } from "../../src/cluster/fit.js";
import { readInventory } from "../../src/cluster/inventory.js";
import { plainProfile } from "../../src/request/profile.js";
import { Resources } from "../../src/request/resources.js";
import { GiB } from "../../src/units/memory.js";
import type { Scheduler } from "../../src/units/scheduler.js";
import { standIns } from "../submit/support.js";
import { recorded, recordedCall } from "../support/recorded.js";

/** Clients that print these answers, by command line, and refuse any other. */
function site(to: Scheduler, answers: Record<string, string>, profile = plainProfile()) {
  const lines = Object.keys(answers);
  const cases = lines.map((line, at) => `"${line}") cat "$HERE/${at}" ;;`).join(" ");
  const body = `case "$(basename "$0") $*" in ${cases} *) echo refused >&2; exit 1 ;; esac`;
  const { here, env } = standIns(Object.fromEntries(lines.map((line) => [line.split(" ")[0], body])));
  for (const [at, text] of Object.values(answers).entries()) writeFileSync(join(here, `${at}`), text);
  return {
    cluster: () => getCluster({ to, env: { ...env, HOME: here } }),
    /** For each partition, the request as it is filled in, or why it does not fit. */
    async fit(request: object) {
      const { partitions } = await readInventory(to, undefined, { env, profile });
      const { verdicts } = fit(Resources.from(request), partitions, to, profile);
      return Object.fromEntries(
        verdicts.map((each) => [each.partition, each.request ?? each.reasons.join()]),
      );
    },
  };
}

const pbsSaid = (command: string) => recordedCall("pbs/cluster", command).stdout;
const PBS = {
  "pbsnodes -av": recorded("pbs/cluster").find(({ command }) => command === "pbsnodes -a")?.stdout ?? "",
  "qstat -Q -f": pbsSaid("qstat -Q -f"),
  "qstat -B -f": pbsSaid("qstat -B -f"),
};

test("OpenPBS: its queues and what is free", async () => {
  const nodeKinds = [
    {
      count: 2,
      cpus: 16,
      memoryBytes: 64 * GiB,
      gpus: 4,
      free: { nodes: 0, cpus: 24, memoryBytes: 124 * GiB, gpus: 6 },
    },
    { count: 1, gpus: 0, free: { cpus: 14 } },
  ];
  const cluster = await site("pbs", PBS).cluster();
  expect(cluster).toMatchObject({
    name: "node1",
    version: "23.06.06",
    partitions: [
      { name: "closed", up: false },
      { name: "routeq", up: true, nodeKinds },
      { name: "short", timeLimitSeconds: 600, default: false },
      { name: "workq", timeLimitSeconds: null, default: true, nodeKinds },
    ],
  });
  expect(cluster.partitions[0]).not.toHaveProperty("wholeJob");
});

test("OpenPBS: a queue's limits are for the whole job", async () => {
  const pbs = site("pbs", PBS);
  expect(await pbs.fit({ gpus: 4 })).toMatchObject({
    workq: { cpus: 16, memory: "64G" },
    short: { cpus: 8 },
  });
  expect(await pbs.fit({ nodes: 3, cpusPerNode: 4 })).toMatchObject({
    workq: { memory: "16G" },
    short: "it allows a job at most 8 CPUs",
  });
});

const block = (heading: string, ...lines: string[]) =>
  `${heading}\n${lines.map((line) => `    ${line.replace("=", " = ")}\n`).join("")}\n`;
const queue = (name: string, ...lines: string[]) =>
  block(`Queue: ${name}`, "enabled=True", "started=True", ...lines);
const vnode = (name: string, state: string, ...resources: string[]) =>
  block(
    name,
    `state=${state}`,
    ...resources.map((each) => (/^queue/.test(each) ? each : `resources_available.${each}`)),
  );

test("PBS: vnodes add up, and queues have their own nodes, also behind a routing queue", async () => {
  const pbs = site("pbs", {
    ...PBS,
    "pbsnodes -av": [
      vnode("g", "free", "host=g", "ncpus=0"),
      vnode("g[0]", "job-exclusive", "host=g", "ncpus=8", "ngpus=1", "card=a100", "Qlist=gpu,test"),
      vnode("g[1]", "free", "host=g", "ncpus=8", "ngpus=1", "card=a100", "Qlist=gpu,test"),
      vnode("big", "offline", "ncpus=64", "queue=large", "ssd=True"),
      vnode("small", "free", "ncpus=4"),
    ].join(""),
    "qstat -Q -f": [
      queue("gpu", "default_chunk.Qlist=gpu", "resources_min.ngpus=1", "resources_max.walltime=01:00:00"),
      queue("large", "from_route_only=True", "resources_max.walltime=02:00:00"),
      queue("route", "queue_type=Route", "route_destinations=gpu,large,route"),
    ].join(""),
  });
  const gpuNode = { count: 1, cpus: 16, gpus: 2, free: { cpus: 8, gpus: 1 } };
  expect((await pbs.cluster()).partitions).toMatchObject([
    { name: "gpu", nodeKinds: [gpuNode] },
    { name: "route", timeLimitSeconds: 7200, nodeKinds: [gpuNode, { cpus: 64, down: 1 }] },
  ]);
  expect((await pbs.fit({ cpus: 2 })).gpu).toBe("it takes only jobs of 1 GPU or more");
  expect((await pbs.fit({ gpus: 1, gpuType: "a100" })).gpu).toMatchObject({ constraint: "card=a100" });
  expect(await pbs.fit({ constraint: "ssd" })).toMatchObject({
    gpu: "no node meets the constraint ssd",
    route: { partition: "route" },
  });
});

test("Torque: slots, properties and neednodes", async () => {
  const plain = plainProfile();
  const profile = { ...plain, pbs: { ...plain.pbs, dialect: "torque" as const } };
  const nodes = [
    block(
      "a",
      "state=free",
      "np=16",
      "properties=fast,k80",
      "gpus=2",
      "jobs=0-3,8/12.head,4/13.head",
      "status=opsys=linux,physmem=67108864kb",
    ),
    block("b", "state=down", "np=8"),
  ];
  const answers = {
    ...PBS,
    "pbsnodes -a": nodes.join(""),
    "qstat -Q -f": queue("q", "resources_default.neednodes=fast"),
  };
  const torque = site("pbs", { ...answers, "pbsnodes -av": nodes.join("") }, profile);
  expect((await torque.cluster()).partitions[0]?.nodeKinds).toMatchObject([
    { cpus: 16, free: { cpus: 10, gpus: null } },
  ]);
  expect((await torque.fit({ gpus: 1, gpuType: "k80" })).q).toMatchObject({
    cpus: 8,
    memory: "32G",
    gpuType: "k80",
  });
});

const fluxSaid = (command: string) => recordedCall("flux/cluster", command).stdout;
const FLUX = {
  "flux resource R -s all": fluxSaid("flux resource R"),
  "flux resource R -s free": fluxSaid("flux resource R -s free"),
  "flux resource R -s down": fluxSaid("flux resource R -s down"),
  "flux config get": `{"queues": ${fluxSaid("flux config get queues")}, "policy": ${fluxSaid("flux config get policy")}}`,
  "flux queue status": fluxSaid("flux queue status"),
  "flux version": fluxSaid("flux version"),
};

test("Flux: its queues, a drained node, and a model that is a property", async () => {
  const flux = site("flux", FLUX);
  const nodeKinds = [
    { count: 2, cpus: 2, memoryBytes: null, gpus: 4, free: { nodes: 0, cpus: 2, gpus: 6 } },
    { count: 1, down: 1 },
  ];
  expect(await flux.cluster()).toMatchObject({
    version: "0.88.0",
    partitions: [
      { name: "batch", default: true, up: true, nodeKinds },
      { name: "closed", up: false },
      { name: "short", timeLimitSeconds: 600, maxNodes: 1 },
    ],
  });
  const { batch } = await flux.fit({ gpus: 4, gpuType: "a100" });
  expect([batch.cpus, batch.memory, batch.constraint]).toEqual([2, undefined, "a100"]);
  expect((await flux.fit({ nodes: 2, constraint: "^a100" })).batch).toMatch(/^only 1 of its 3 nodes/);
});

test("Flux with no queues has one partition", async () => {
  const answers = { ...FLUX, "flux config get": "{}", "flux queue status": "Scheduling is stopped\n" };
  expect((await site("flux", answers).cluster()).partitions).toMatchObject([
    { name: "default", default: true, up: false },
  ]);
});

test("LSF: slots, cards, host groups and the maximum limits", async () => {
  const host = (
    HOST_NAME: string,
    STATUS: string,
    MAX: string,
    NJOBS = "0",
    NGPUS = "",
    NGPUS_ALLOC = "",
  ) => ({ HOST_NAME, STATUS, MAX, NJOBS, NGPUS, NGPUS_ALLOC });
  const RECORDS = [
    host("head", "closed_Full", "0"),
    host("c1", "closed_Full", "32", "32"),
    host("c2", "unavail", "32"),
    host("g1", "ok", "16", "4", "2", "1"),
  ];
  const lsf = site("lsf", {
    "lsid ": "IBM Spectrum LSF Standard 10.1.0.14, Jan 1 2024\n\nMy cluster name is lab\n",
    "bhosts -X -o host_name status max njobs ngpus ngpus_alloc -json": JSON.stringify({ RECORDS }),
    "lshosts -w": `HOST_NAME type model cpuf ncpus maxmem maxswp server RESOURCES
c1 X86_64 Intel 12.5 32 128G - Yes (ssd)\nc2 X86_64 Intel 12.5 32 128G - Yes ()\ng1 X86_64 Intel 12.5 16 64G - Yes ()\n`,
    "lshosts -gpu -w":
      "HOST_NAME gpu_id gpu_model gpu_driver\ng1 0 TeslaV100_SXM2_16GB 550\n   1 TeslaV100_SXM2_16GB 550\n",
    "bmgroup -w -r": "GROUP_NAME HOSTS GROUP_ADMIN\ncpus c1 c2 ( - )\n",
    "bqueues -l": `
QUEUE: normal\n  -- Most work.  This is the default queue.\n\nPRIO NICE STATUS\n 30 0 Open:Active\n
DEFAULT LIMITS:\n RUNLIMIT\n 15.0 min\n\nMAXIMUM LIMITS:\n RUNLIMIT\n 1440.0 min of c1\n\n TASKLIMIT\n 1 1 48\n
SCHEDULING PARAMETERS\nHOSTS:  cpus/+10 \n
QUEUE: gpu\n 30 0 Closed:Inact\n\nDEFAULT LIMITS:\n RUNLIMIT\n 15.0 min\n\nSCHEDULING PARAMETERS\nHOSTS:  all ~cpus/\n`,
  });
  expect(await lsf.cluster()).toMatchObject({
    name: "lab",
    version: "10.1.0.14",
    partitions: [
      {
        name: "gpu",
        up: false,
        timeLimitSeconds: null,
        nodeKinds: [{ gpus: 2, free: { cpus: 12, gpus: 1 } }],
      },
      {
        name: "normal",
        default: true,
        timeLimitSeconds: 86_400,
        nodeKinds: [{ count: 2, down: 1, memoryBytes: 128 * GiB, free: { cpus: 0 } }],
      },
    ],
  });
  expect((await lsf.fit({ gpus: 1, gpuType: "v100" })).gpu).toMatchObject({
    cpus: 8,
    gpuType: "TeslaV100_SXM2_16GB",
  });
  expect((await lsf.fit({ nodes: 2, cpusPerNode: 32 })).normal).toBe("it allows a job at most 48 CPUs");
});
