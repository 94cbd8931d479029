// What OpenPBS and Flux really printed, given back by stand-in clients: see fixtures/pbs and fixtures/flux.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { fluxControl, parseFluxJobs } from "../../src/schedulers/flux/control.js";
import type { Report } from "../../src/schedulers/kit/control.js";
import { parsePbsJobs, pbsControl } from "../../src/schedulers/pbs/control.js";
import { parseId } from "../../src/submit/record/store.js";
import { attach, submit } from "../../src/submit/submit.js";
import { exec } from "../support/allot.js";
import { recorded, recordedCall } from "../support/recorded.js";
import { standIns, user } from "./support.js";

const brief = ({ state, exitCode, blank }: Report) => (blank ? "blank" : `${state} ${exitCode ?? ""}`.trim());
const qstat = (what: string) => recordedCall("pbs/qstat", what).stdout;
const fluxJob = (what: string) => {
  const call = recorded("flux/jobs").find((each) => each.what === what && each.command.includes("--json"));
  return parseFluxJobs(`{"jobs": [${call?.stdout}]}`)[0] as Report;
};

test.each([
  ["running:", "running"],
  ["queued:", "pending"],
  ["held:", "pending"],
  ["waiting:", "pending"],
  ["suspended:", "running"],
  ["ok:", "completed 0"],
  ["failed:", "failed 3"],
  ["segv:", "failed 139"],
  ["timeout:", "timeout"],
  ["oom:", "out-of-memory"],
  ["qdel-running:", "cancelled 143"],
  ["qdel-root:", "cancelled"],
  ["qdel-queued:", "cancelled"],
  ["depend-failed:", "cancelled"],
  ["array:", "pending,completed 0,running,running,pending"],
  ["array, -J 1-4%1: 1 ended with 0, 2", "pending,completed 0,running,pending,blank"],
  ["array, -J 1-4%1: 1 ended with 0, then", "failed 1,blank,cancelled 143,blank,blank"],
])("qstat: %s", (what, expected) => {
  expect(parsePbsJobs(qstat(what)).map(brief).join()).toBe(expected);
});

test("qstat: reasons and usage", () => {
  expect(parsePbsJobs(qstat("never:"))[0]?.reason).toMatch(
    /^Can Never Run: .* ncpus \(R: 64 A: \d+ T: 48\)$/,
  );
  expect(parsePbsJobs(qstat("busy:"))).toMatchObject([
    { seconds: 15, cpuSeconds: 4, memoryBytes: 230_092 * 1024 },
  ]);
});

test.each([
  ["ok", "completed 0", undefined],
  ["failed", "failed 3", undefined],
  ["segv", "failed 139", undefined],
  ["timeout", "timeout 142", undefined],
  ["cancelled", "cancelled 143", undefined],
  ["cancelled-pending", "cancelled", undefined],
  ["unsatisfiable", "failed", "unsatisfiable request: need 9 exclusive node(s), only 3 eligible"],
  ["depend-failed", "cancelled", "dependency after-success=ƒ7HeRjY7R can never be satisfied"],
  ["running", "running", undefined],
  ["held", "pending", "held"],
  ["depend", "pending", "waiting for after-success=ƒ7KvdTVcs"],
  ["queued", "pending", undefined],
])("flux jobs: %s", (what, expected, reason) => {
  const report = fluxJob(what);
  expect([brief(report), report.reason, report.tag]).toEqual([expected, reason, what]);
});

test.each([
  ["flux", "flux batch -n1 --queue=nonesuch", "change --partition"],
  ["flux", "flux batch -n1 --queue=closed", "change --partition"],
  ["flux", "flux batch -n1 --queue=short -t 2h", "change --time"],
  ["flux", "flux batch -N3 --queue=short", "ask for fewer nodes, CPUs or GPUs"],
  ["pbs", "qsub -q nonesuch", "change --partition"],
  ["pbs", "qsub -q closed", "change --partition"],
  ["pbs", "qsub -q short -l walltime", "ask for less, or change --partition"],
])("%s: the hint for %s", (scheduler, command, hint) => {
  const { stderr } = recordedCall(`${scheduler}/messages`, command);
  const { hints } = scheduler === "pbs" ? pbsControl : fluxControl;
  expect(hints.find(([pattern]) => pattern.test(stderr))?.[1]).toBe(hint);
});

test.each([
  ["116.node1", ["pbs"], "116", undefined, "node1"],
  ["pbs:116[].head.example.org", ["pbs"], "116", undefined, "head.example.org"],
  ["116[2].node1", ["pbs"], "116", 2, "node1"],
  ["116[2]", ["pbs", "lsf"], "116", 2, undefined],
  ["ƒ4oR69yaP", ["flux"], "f4oR69yaP", undefined, undefined],
  ["12.3", ["gridengine", "htcondor"], "12", 3, undefined],
])("%s is an id", (typed, schedulers, id, index, cluster) => {
  expect(parseId(typed)).toEqual({ schedulers, id, index, cluster, item: null });
});

test("a step of Slurm's is not taken for an item", () => {
  expect(() => parseId("slurm:81.3")).toThrow("is not a job's id");
});

/** A PBS that gives out these ids, and lists whatever `show` was last given. */
function pbsSite(...ids: string[]) {
  const clients = standIns({
    qsub: `echo '${ids.join(" ")}' | cut -d ' ' -f "$(grep -c ^qsub "$HERE/calls")"`,
    qstat: 'cat "$HERE/listing"',
    qdel: `echo '${recordedCall("pbs/messages", "qdel '147[1]'").stderr}' >&2; exit 55`,
  });
  const me = user(clients.env);
  // The recorded jobs' output paths hold the names of other records.
  const show = (text: string) =>
    writeFileSync(join(clients.here, "listing"), text.replace(/^ +Output_Path.*\n(\t.*\n)*/gm, ""));
  show("");
  const scriptOf = (call: number) => clients.calls("qsub")[call]?.split(" ").at(-1) ?? "";
  return { ...clients, me, show, scriptOf, options: { to: "pbs", env: me.env, cwd: me.cwd } };
}

test("PBS: an element that never ran is cancelled, whatever its array's status; one that ran keeps its end", async () => {
  const { me, show, scriptOf, options } = pbsSite("167[].node1");
  const sweep = await submit(["true"], { ...options, each: [1, 2, 3, 4] });
  await exec("/bin/sh", [scriptOf(0)], { env: { PBS_JOBID: "167[1].node1", PBS_ARRAY_INDEX: "1" } });
  const listing = qstat("array, -J 1-4%1: 1 ended with 0, then");
  for (const status of [1, 0]) {
    show(listing.replaceAll("Exit_status = 1\n", `Exit_status = ${status}\n`));
    expect((await attach(sweep.id, { env: me.env }).status()).counts).toEqual({ completed: 1, cancelled: 3 });
  }
  expect(await attach("167[1].node1", { env: me.env }).status()).toMatchObject({ id: "pbs:167_1" });
  expect(() => attach("167[5].node1", { env: me.env })).toThrow("has no element 5");
});

test("PBS: a job after a sweep checks the items itself, and arrays are cancelled apart", async () => {
  const { me, calls, show, scriptOf, options } = pbsSite("1[].node1", "2.node1");
  const sweep = await submit(["false"], { ...options, each: [1, 2] });
  show("Job Id: 1[].node1\n    job_state = Q\n");
  await submit(["touch", "ran"], { ...options, after: sweep.id });
  await exec("/bin/sh", [scriptOf(0)], { env: { PBS_JOBID: "1[1].node1", PBS_ARRAY_INDEX: "1" } });
  expect(calls("qsub")[1]).toContain("depend=afterany:1[].node1 ");
  expect((await exec("/bin/sh", [scriptOf(1)], { env: { PBS_JOBID: "2.node1" } })).status).toBe(1);
  expect(me.has("ran")).toBe(false);

  const targets = [
    { id: "1", array: true },
    { id: "2", array: false },
    { id: "3", array: false },
  ];
  await pbsControl.cancel(targets, { env: me.env, settings: {}, unreachable: pbsControl.unreachable });
  expect(calls("qdel")).toEqual(["qdel 1[]", "qdel 2 3"]);
});

test("PBS: a job after any end runs, though only the server knows of that end", async () => {
  const { me, show, scriptOf, options } = pbsSite("1.node1", "2.node1");
  const first = await submit(["true"], options);
  show("Job Id: 1.node1\n    job_state = Q\n");
  await submit(["touch", "ran"], { ...options, afterAny: first.id });
  expect((await exec("/bin/sh", [scriptOf(1)], { env: { PBS_JOBID: "2.node1" } })).status).toBe(0);
  expect(me.has("ran")).toBe(true);
});

test("PBS: a job that the server still holds for one that was deleted in the queue is cancelled", async () => {
  const { me, put, calls, show, options } = pbsSite("1.node1", "2.node1");
  const first = await submit(["true"], options);
  const listing = (state: string) =>
    `Job Id: 1.node1\n    job_state = ${state}\nJob Id: 2.node1\n    job_state = H\n`;
  show(listing("Q"));
  const second = await submit(["true"], { ...options, after: first.id });
  expect([(await second.status()).state, calls("qdel")]).toEqual(["pending", []]);

  show(listing("F"));
  put("qdel", ': >"$HERE/listing"');
  expect(await attach(second.id, { env: me.env }).wait()).toMatchObject({
    state: "cancelled",
    reason: "pbs:1 did not succeed",
  });
  expect(calls("qdel")).toEqual(["qdel 2.node1"]);
});

test("PBS: two servers' jobs of one number are told apart, and each is asked about at its own", async () => {
  const { me, put, calls, show, options } = pbsSite("116.east.example.org", "116.west");
  const ids = [(await submit(["true"], options)).id, (await submit(["true"], options)).id];
  expect(ids).toEqual(["pbs:116", "pbs:116-west"]);
  const idOf = (typed: string) => attach(typed, { env: me.env }).id;
  expect(["116.east", "116.west"].map(idOf)).toEqual(ids);
  expect(() => idOf("116.other")).toThrow("there is no record of a job 116.other");

  show("Job Id: 116.west\n    job_state = Q\n");
  put("qdel", ': >"$HERE/listing"');
  await attach("116.west", { env: me.env }).cancel();
  expect(calls("qdel")).toEqual(["qdel 116.west"]);
  expect(new Set(calls("qstat").map((call) => call.split(" ").at(-1)))).toEqual(new Set(["116.west"]));
});

test("PBS: with a clean environment pbsdsh is found, and what it writes to the job's log is in the output", async () => {
  const { me, put, scriptOf, options } = pbsSite("1.node1");
  const log = join(me.cwd, "1.node1.OU");
  put("pbsdsh", `echo from node2 >>${log}`);
  const job = await submit(["sh", "-c", "echo from node1; pbsdsh"], { ...options, cleanEnv: true });
  await exec("/bin/sh", ["-c", `sh ${scriptOf(0)} >>${log}`], { env: { PBS_JOBID: "1.node1" } });
  expect(readFileSync(`${(await job.status()).output}`, "utf8")).toBe("from node1\nfrom node2\n");
});

test("PBS: what other nodes used comes from the history, once the job is there", async () => {
  const { me, put, show, scriptOf, options } = pbsSite("144.node1");
  // The command of a launcher runs once, and allot sees nothing of the second node.
  const job = await submit(["pbsdsh"], { ...options, request: { nodes: 2 } });
  me.write("nodes", "node1\nnode2\n");
  put("pbsdsh", "");
  await exec("/bin/sh", [scriptOf(0)], {
    env: { PBS_JOBID: "144.node1", PBS_NODEFILE: join(me.cwd, "nodes") },
  });
  show(qstat("running:").replaceAll("132", "144"));
  expect(await job.status()).toMatchObject({ state: "completed", used: { lowerBound: true } });
  show(qstat("busy:"));
  expect((await attach(job.id, { env: me.env }).status()).used).toMatchObject({
    cpuSeconds: 4,
    memoryBytes: 230_092 * 1024,
  });
});

test("Flux: a job that is sent from inside a job goes to the outermost instance, and is followed there", async () => {
  const { env, here } = standIns({
    flux: `echo "$1 $FLUX_URI" >>"$HERE/reached"
      case $1 in --root) echo local:///run/flux/local ;; batch) echo ƒ2 ;; jobs) echo '{"jobs": []}' ;; esac`,
  });
  const me = user({ ...env, FLUX_URI: "local:///tmp/inner", FLUX_ENCLOSING_ID: "ƒ1" });
  await (await submit(["true"], { to: "flux", env: me.env, cwd: me.cwd })).status();
  expect(readFileSync(join(here, "reached"), "utf8").trim().split("\n")).toEqual([
    "--root local:///tmp/inner",
    "batch local:///run/flux/local",
    "jobs local:///run/flux/local",
  ]);
});
