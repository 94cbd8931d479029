// The local queue when a disk is really full, or the machine has no process to spare. Needs root, to mount and to be another user.
import { execFileSync, spawnSync } from "node:child_process";
import { chmodSync, cpSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { dispatcherOf, standIns, untilFile, user } from "../submit/support.js";
import { alive, exec, ROOT, scratch, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

function smallDisk(options = "") {
  const path = scratch();
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=512k${options}`, "tmpfs", path]);
  onTestFinished(() => void execFileSync("umount", ["-l", path]));
  return {
    path,
    fill: () => spawnSync("sh", ["-c", "cat /dev/zero >>filler"], { cwd: path }),
    useAllInodes: () => spawnSync("sh", ["-c", "while : >filler.$((n += 1)); do :; done"], { cwd: path }),
    free: () => rmSync(join(path, "filler")),
  };
}

const numbers = (amount) => Array.from({ length: amount }, (_, at) => `${at + 1}\n`).join("");
const sorted = (text) =>
  text
    .split(/(?<=\n)/)
    .sort((a, b) => a - b)
    .join("");

test("items that end while the records' disk is full are known to have completed", async () => {
  const disk = smallDisk();
  const me = user({ ...machine({ cpus: 4 }), XDG_STATE_HOME: disk.path });
  me.write("items", numbers(40));
  const id = await me.submit(["--each", "items", ...untilFile("go", 'echo "$0" >>ran')]);
  disk.fill();
  me.write("go", "");
  await until(() => me.has("ran") && sorted(me.read("ran")) === numbers(40));
  expect((await me.json(["status", id])).counts.lost).toBe(undefined);
  disk.free();
  expect((await me.json(["wait", id])).counts).toEqual({ completed: 40 });
});

test.each([
  ["space", "_2"],
  ["space or inodes", ""],
])("cancel works with no %s left for its note", async (short, item) => {
  const disk = smallDisk(",nr_inodes=200");
  const me = user({ ...machine(), XDG_STATE_HOME: disk.path });
  me.write("items", numbers(2));
  const id = await me.submit(["--each", "items", "sh", "-c", 'echo $$ >"pid.$0"; exec sleep 600']);
  await until(() => me.has("pid.1") && me.has("pid.2") && me.read("pid.1") && me.read("pid.2"));
  disk.fill();
  if (short !== "space") disk.useAllInodes();
  expect((await me.run(["cancel", id + item])).status).toBe(0);
  await until(() => !alive(Number(me.read("pid.2"))));
  expect(alive(Number(me.read("pid.1")))).toBe(item !== "");
  await me.run(["cancel", id]);
});

test("a batch job that ends on a full disk is known to have ended, though its scheduler has forgotten it", async () => {
  const disk = smallDisk();
  const clients = standIns({
    sbatch: 'for last; do :; done; echo "$last" >"$HERE/script"; echo 7',
    squeue: "true",
    sacct: 'echo "Slurm accounting storage is disabled" >&2; exit 1',
  });
  const me = user({ ...clients.env, XDG_STATE_HOME: disk.path });
  const id = await me.submit(["--to", "slurm", "sh", "-c", "exit 3"]);
  disk.fill();
  const script = readFileSync(join(clients.here, "script"), "utf8").trim();
  await exec("sh", [script], { cwd: me.cwd, env: { ...me.env, SLURM_JOB_ID: "7", SLURM_CPUS_ON_NODE: "1" } });
  expect(await me.json(["status", id])).toMatchObject({ state: "failed", exitCode: 3 });
});

test("waiting items go on waiting while the lease directory is full", async () => {
  const disk = smallDisk();
  const me = user({ ...machine({ cpus: 1 }), ALLOT_LEASE_DIR: join(disk.path, "leases") });
  me.write("items", numbers(6));
  // An item that leaves a process behind does not pass its lease on, so each needs a new one.
  const id = await me.submit(["--each", "items", ...untilFile("go", "sleep 600 & :")]);
  await until(async () => (await me.json(["status", id])).counts.running);
  // With these links, the first item's lease leaves no room behind for the next.
  execFileSync("cp", ["-al", "leases", "links"], { cwd: disk.path });
  disk.fill();
  me.write("go", "");
  await until(() => /waiting to try again/.test(dispatcherOf(me, id).waiting));
  expect((await me.json(["status", id])).counts.failed).toBe(undefined);
  disk.free();
  expect((await me.json(["wait", id])).counts).toEqual({ completed: 6 });
});

test("a sweep that wants more processes than its user may have runs to its end", async () => {
  const [home, env] = [scratch(), machine({ cpus: 64 })];
  cpSync(join(ROOT, "dist"), join(home, "dist"), { recursive: true });
  cpSync(process.execPath, join(home, "node"));
  chmodSync(home, 0o777);
  // No other process of this user counts against the limit.
  const uid = 61_000 + (process.pid % 1000);
  const script = `ulimit -u 60; seq 100 | dist/allot.cjs submit --each - --wait --json -- sh -c 'exec sleep 0.5'`;
  const variables = { HOME: home, ALLOT_SYSROOT: env.ALLOT_SYSROOT, PATH: `${home}:/usr/bin:/bin` };
  const { stdout, stderr } = await exec("bash", ["-c", script], { cwd: home, uid, gid: uid, env: variables });
  expect(JSON.parse(stdout || "{}").counts, stderr).toEqual({ completed: 100 });
});
