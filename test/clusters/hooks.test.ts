// The hooks change a queue's configuration, so they get a Grid Engine cell of their own.
import { execFileSync, spawnSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { afterAll, afterEach, beforeAll, expect, onTestFinished, test } from "vitest";
import { box, indices, runs, smi } from "../lease/support.js";
import { alive, allot, allotJson, BASE_PATH, scratch, until } from "../support/allot.js";
import { script } from "./support.js";

const CELL = mkdtempSync("/var/tmp/allot-hooks-");
const PORT = Number(process.env.SGE_TEST_PORT ?? 16444) + 20;
const SGE = {
  PATH: BASE_PATH,
  SGE_ROOT: `${CELL}/root`,
  SGE_CELL: "default",
  SGE_QMASTER_PORT: `${PORT}`,
  SGE_EXECD_PORT: `${PORT + 1}`,
  SGE_SINGLE_LINE: "1",
};
const DIR = `${CELL}/hooks`;

const cell = (verb) =>
  execFileSync(script("gridengine"), [verb], {
    env: { PATH: BASE_PATH, SGE_TEST_DIR: CELL, SGE_TEST_PORT: `${PORT}` },
  });
const sge = (command, ...args) => execFileSync(command, args, { env: SGE, encoding: "utf8" });
const hook = (...args) => allot(["hook", "gridengine", ...args, "--dir", DIR], { env: SGE });
const jobs = () => sge("qstat", "-u", "*");
const text = (path) => (existsSync(path) ? readFileSync(path, "utf8") : "");
const log = () => text(`${DIR}/hooks.log`);
const held = async (env) =>
  (await allotJson(["leases"], { env })).leases.flatMap(({ gpuIds }) => gpuIds.map(Number)).sort();
const hooksOf = () => sge("qconf", "-sq", "all.q").match(/^(pro|epi)log .*/gm);

function edit(show, load, from, to) {
  const path = join(scratch(), "config");
  writeFileSync(path, sge("qconf", ...show).replace(from, to));
  sge("qconf", load, path);
}

beforeAll(() => void cell("up"));

afterAll(() => {
  cell("down");
  rmSync(CELL, { recursive: true, force: true });
});

afterEach(async () => {
  spawnSync("qdel", ["-u", "*"], { env: SGE });
  await until(() => jobs() === "");
  expect(sge("qstat", "-f", "-qs", "E")).toBe("");
  expect(text(`${CELL}/spool/qmaster/messages`)).not.toContain("QERROR");
});

/** Installs the hooks for a new made-up machine. Each job writes its pid and cards, and runs until told to end. */
async function site({ gpus = 4, consumable = "gpu" } = {}) {
  const env = box(gpus);
  const work = scratch();
  chmodSync(work, 0o777);
  const flags = [
    "--sysroot",
    env.ALLOT_SYSROOT,
    "--lease-dir",
    env.ALLOT_LEASE_DIR,
    "--consumable",
    consumable,
  ];
  expect((await hook("install", "--force", "--apply", ...flags)).status).toBe(0);
  rmSync(`${DIR}/hooks.log`, { force: true });
  writeFileSync(
    join(work, "job.sh"),
    `name=$JOB_ID.\${SGE_TASK_ID#undefined}; /usr/bin/env >$name.env
    echo "$$ \${CUDA_VISIBLE_DEVICES-unset}" >$name.new; /bin/mv $name.new $name.got
    exec /usr/bin/env -i /bin/sh -c "until [ -e $name.end ] || [ ! -e job.sh ]; do sleep 0.1; done"`,
  );
  const submit = (...args) => {
    const qsub = ["qsub", "-terse", "-wd", work, "-j", "y", "-S", "/bin/sh", ...args, join(work, "job.sh")];
    return Number.parseInt(
      sge("setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", ...qsub),
      10,
    );
  };
  const started = async (id, task = "") => {
    const file = (suffix) => join(work, `${id}.${task}.${suffix}`);
    const got = await until(
      () => text(file("got")),
      () => `job ${id}: ${jobs()}${log()}`,
    );
    const [pid, shown] = got.trimEnd().split(" ");
    const cards = shown ? indices(shown) : [];
    return {
      pid: Number(pid),
      cards,
      variables: text(file("env")),
      end: () => writeFileSync(file("end"), ""),
    };
  };
  const reason = (id) => until(() => /error reason.*/.exec(sge("qstat", "-j", `${id}`))?.[0]);
  return { env, work, submit, started, reason };
}

test("install changes nothing unasked, and uninstall puts everything back", async () => {
  sge("qconf", "-aattr", "queue", "prolog", "/bin/true", "all.q@localhost");
  const before = hooksOf();
  expect(await hook("install", "--apply")).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("--force"),
  });
  expect((await hook("install", "--force", "--consumable", "gpus")).stderr).toContain("one of gpu, gpu_mem");
  expect((await hook("install", "--force", "--queue", "no.q")).stderr).toContain("choose from all.q");
  const { stdout } = await hook("install", "--force");
  expect(hooksOf()).toEqual(before);
  sge("sh", "-ec", stdout);
  expect(hooksOf().join()).toMatch(/^prolog +root@[^,]*\/prolog,epilog +root@.*\/epilog$/);
  expect(await hook("install", "--apply")).toMatchObject({ status: 0, stdout: "" });
  expect((await hook("uninstall", "--apply")).status).toBe(0);
  expect(hooksOf()).toEqual(before);
  expect(readdirSync(DIR)).toEqual([]);
});

test("concurrent, array and per-slot jobs get disjoint cards, and a job that asked for none sees none", async () => {
  const { env, submit, started } = await site();
  const array = submit("-t", "1-2", "-l", "gpu=1");
  const slots = submit("-pe", "smp", "2", "-l", "gpu_mem=8G,gpu=01,ngpu=1");
  const none = submit("-l", "gpu_mem=1G,ngpu=2", "-v", "CUDA_VISIBLE_DEVICES=0,ALLOT_LEASE=x");
  const all = await Promise.all([started(array, "1"), started(array, "2"), started(slots), started(none)]);
  expect(all.map(({ cards }) => cards.length)).toEqual([1, 1, 2, 0]);
  expect(all.flatMap(({ cards }) => cards).sort()).toEqual([0, 1, 2, 3]);
  expect(all[3].variables.match(/^(CUDA_V\w+|ALLOT_LEASE)=.*/gm)).toEqual(["CUDA_VISIBLE_DEVICES="]);
  expect((await allotJson(["leases"], { env })).leases[0]).toMatchObject({ user: "nobody", uid: 0 });

  const inside = Object.fromEntries(
    all[2].variables
      .trim()
      .split("\n")
      .map((line) => line.split(/=(.*)/, 2)),
  );
  const part = await allot(["run", "--gpus", "1", "--no-wait", "printenv", "CUDA_VISIBLE_DEVICES"], {
    env: { ...inside, ...env, HOME: scratch() },
  });
  expect(indices(part.stdout)).toEqual([all[2].cards[0]]);

  const next = submit("-l", "gpu=TRUE");
  all[0].end();
  const late = await started(next);
  expect(late.cards).toEqual(all[0].cards);
  // Running jobs still have the epilog, which must not go missing under them.
  expect((await hook("uninstall", "--apply")).stderr).toContain("running jobs still need");
  for (const job of [...all, late]) job.end();
  await until(() => jobs() === "");
  expect([await held(env), log()]).toEqual([[], ""]);
});

test("a rendered share of a per-slot GPU is debited and leased as one card", async () => {
  const { submit, started } = await site();
  const { stdout } = await allot("request --to gridengine --cpus 4 --gpus 1 --format args".split(" "));
  expect(stdout).toContain(" gpu=0.25 ");
  const left = () => Number(/:gpu=([\d.]+)/.exec(sge("qstat", "-F", "gpu"))[1]);
  expect(sge("qconf", "-sc")).toMatch(/^gpu +\S+ +INT /m);
  const before = left();
  const job = await started(submit(...stdout.trim().split(" ")));
  expect([job.cards.length, before - left()]).toEqual([1, 1]);
  job.end();
  await until(() => jobs() === "");
  expect(left()).toBe(before);
});

test("a per-job consumable is not multiplied, and its default counts", async () => {
  const { submit, started } = await site({ consumable: "ngpu" });
  const setDefault = (value) => edit(["-sc"], "-Mc", /^(ngpu .* JOB +)\d/m, (_, start) => start + value);
  setDefault(1);
  onTestFinished(() => setDefault(0));
  const ids = [submit("-pe", "smp", "3", "-l", "ngpu=2,gpu=1"), submit("-pe", "smp", "2")];
  const [asked, silent] = await Promise.all(ids.map((id) => started(id)));
  expect([asked.cards.length, silent.cards.length, new Set([...asked.cards, ...silent.cards]).size]).toEqual([
    2, 1, 3,
  ]);
});

test("cards come back from jobs that are deleted or killed, and not before", async () => {
  const { env, submit, started } = await site();
  const ids = [1, 2, 3].map(() => submit("-l", "gpu=1"));
  const [, killed, orphaned] = await Promise.all(ids.map((id) => started(id)));
  onTestFinished(() => void (alive(orphaned.pid) && process.kill(orphaned.pid, "SIGKILL")));
  sge("qdel", `${ids[0]}`);
  process.kill(killed.pid, "SIGKILL");
  await until(async () => (await held(env)).length === 1);

  // With the shepherd gone no epilog runs, and the job has cleared its variables.
  process.kill(Number(text(`${CELL}/spool/execd/localhost/active_jobs/${ids[2]}.1/pid`)), "SIGKILL");
  await until(() => jobs() === "");
  expect([alive(orphaned.pid), await held(env)]).toEqual([true, orphaned.cards]);
  orphaned.end();
  await until(async () => (await held(env)).length === 0);
});

test("a shortfall requeues the job with nothing held, and too large a request is an error with the reason", async () => {
  const { env, work, submit, started, reason } = await site({ gpus: 2 });
  const large = submit("-l", "gpu=3");
  expect(await reason(large)).toContain("3 GPUs cannot be leased");
  runs(env, [[1]]);
  const id = submit("-l", "gpu=2");
  await until(() => log().includes("in use without a lease"));
  expect(await held(env)).toEqual([]);
  runs(env, []);
  expect((await started(id)).cards).toEqual([0, 1]);
  expect(text(join(work, `job.sh.o${id}`))).toContain("2 GPUs cannot be had now");
});

test("nothing in the submitter's environment or limits steers the hooks", async () => {
  const { env, work, submit, started } = await site();
  const trap = join(work, "trap");
  for (const name of ["qstat", "env", "timeout", "node", "trap"]) {
    writeFileSync(join(work, name), `#!/bin/sh\n/usr/bin/touch ${trap}.sprung\n`, { mode: 0o755 });
  }
  writeFileSync(`${trap}.cjs`, `require("fs").writeFileSync("${trap}.sprung", "")`);
  const variables = [
    `PATH=${work}`,
    `NODE_OPTIONS=--require=${trap}.cjs`,
    `ALLOT_NODE=${trap}`,
    `ENV=${trap}`,
    `ALLOT_LEASE_DIR=${work}/mine`,
    `ALLOT_SYSROOT=${box(1).ALLOT_SYSROOT}`,
    "CUDA_VISIBLE_DEVICES=3",
    `SGE_JOB_SPOOL_DIR=${work}`,
    "X=<CE_name>gpu</CE_name>&",
  ];
  const job = await started(
    submit("-l", "gpu=2,h_vmem=500M", ...variables.flatMap((entry) => ["-v", entry])),
  );
  expect([job.cards, await held(env)]).toEqual([
    [0, 1],
    [0, 1],
  ]);
  job.end();
  await until(() => jobs() === "");
  expect([existsSync(`${trap}.sprung`), existsSync(`${work}/mine`), await held(env), log()]).toEqual([
    false,
    false,
    [],
    "",
  ]);
});

test("the queue survives a job deleted during its prolog, damaged settings and a missing allot", async () => {
  const { env, submit, started, reason } = await site();
  const running = await started(submit("-l", "gpu=1"));
  smi(env, 'touch "$0.hung"; exec sleep 3');
  const deleted = submit("-l", "gpu=1");
  await until(() => existsSync(`${env.ALLOT_SYSROOT}/bin/nvidia-smi.hung`));
  sge("qdel", `${deleted}`);
  smi(env, "exit 9");
  await until(() => !new RegExp(`^ *${deleted} `, "m").test(jobs()));
  await until(async () => (await held(env)).length === 1);

  writeFileSync(`${DIR}/settings.json`, "{");
  expect(await reason(submit("-l", "gpu=1"))).toContain("settings.json is damaged");
  for (const name of ["prolog", "epilog"])
    writeFileSync(
      `${DIR}/${name}`,
      text(`${DIR}/${name}`).replace(/ hook gridengine (pro|epi)log/, ".gone$&"),
    );
  expect(await reason(submit())).toContain("the prolog ended with status");
  running.end();
  await until(async () => (await held(env)).length === 0 && !/ r /.test(jobs()));
  expect(jobs().match(/Eqw|qw/g)).toEqual(["Eqw", "Eqw"]);
  expect(log()).toContain("the epilog ended with status");
  rmSync(`${DIR}/settings.json`);
});
