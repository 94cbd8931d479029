// Faults that take root to cause: full disks, limits on another user, namespaces and systemd's cleaner.

import { execFileSync } from "node:child_process";
import { cpSync, existsSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { isShortage } from "../../src/errors.js";
import { copyPrefixOf } from "../../src/lease/tickets/copy-path.js";
import { sweepOf } from "../../src/submit/sweep/read.js";
import { fillTemplate, templateFor } from "../../src/submit/sweep/template.js";
import { box, take } from "../lease/support.js";
import { ALLOT, allot, allotJson, exec, ROOT, scratch, start, startAllot, until } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { sbatch } from "./slurm-job.js";

const user = (uid) => [`--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"];
const NO_WAIT = ["run", "--gpus", "1", "--no-wait", "true"];
const HOLD = ["run", "--gpus", "1", "sh", "-c", "echo held; exec sleep 60"];

/** The build, where every user can read it. */
function sharedBuild() {
  const dir = scratch();
  cpSync(`${ROOT}dist`, dir, { recursive: true });
  return dir;
}

function smallDisk(options) {
  const dir = scratch();
  execFileSync("mount", ["-t", "tmpfs", "-o", options, "tmpfs", dir]);
  onTestFinished(() => void execFileSync("umount", ["-l", dir]));
  return dir;
}

/** What requests have left, in the lease directory and among the copies. */
function litter({ ALLOT_LEASE_DIR: directory }) {
  const copies = readdirSync("/dev/shm").filter((name) => name.includes(copyPrefixOf(directory)));
  return [...(existsSync(directory) ? readdirSync(directory) : []), ...copies];
}

describe("allot run", () => {
  test("fails when its output fills a disk", async () => {
    const script = `"$0" run --tasks 2 seq 8000 >${smallDisk("size=64k")}/out`;
    expect(await exec("sh", ["-c", script, ALLOT], { env: machine() })).toMatchObject({
      status: 125,
      stderr: expect.stringContaining("no space left on device"),
    });
  });

  test("names the limit on processes, and leaves no task", async () => {
    const words = ["run", "--tasks", "60", "--oversubscribe", "sh", "-c", "echo up; exec sleep 60"];
    const limited = ["prlimit", "--nproc=40", `${sharedBuild()}/allot.cjs`, ...words];
    const { status, stderr } = await exec("setpriv", [...user(61011), ...limited], { env: box(1), cwd: "/" });
    expect([status, stderr]).toEqual([125, expect.stringMatching(/cannot start 60 tasks.*\n.*ulimit -u/)]);
    expect((await exec("pgrep", ["-u", "61011", "-r", "R,S"])).stdout).toBe("");
  });

  test("turns Python's buffering off in the tasks that srun starts", async () => {
    const { stdout } = await sbatch("-N2", 'unset PYTHONUNBUFFERED; "$ALLOT" run printenv PYTHONUNBUFFERED');
    expect(stdout).toBe("1\n1\n");
  });
});

describe("a lease", () => {
  test("and a reservation are left alone by systemd-tmpfiles", async () => {
    const env = box(2);
    await startAllot(HOLD, { env }).sees(/held/);
    await allotJson(["reserve", "--time", "1m"], { env });
    const entries = () => readdirSync(env.ALLOT_LEASE_DIR, { recursive: true });
    const needed = entries().filter((name) => /(json|hold)$/.test(name));
    const [stray, rules] = [`${env.ALLOT_LEASE_DIR}/stray`, `${scratch()}/rules.conf`];
    writeFileSync(stray, "");
    writeFileSync(rules, `d ${env.ALLOT_LEASE_DIR} - - - 0\n`);
    execFileSync("systemd-tmpfiles", ["--clean", rules]);
    expect(existsSync(stray)).toBe(false);
    expect(entries()).toEqual(expect.arrayContaining(needed));
    expect((await allot(NO_WAIT, { env })).status).toBe(75);
  });

  test("binds another user after the directory is removed, and ends with its command", async () => {
    const [command, options] = [`${sharedBuild()}/allot.cjs`, { env: box(1), cwd: "/" }];
    const holder = start("setpriv", [...user(61012), command, ...HOLD], options);
    await holder.sees(/held/);
    rmSync(options.env.ALLOT_LEASE_DIR, { recursive: true });
    expect((await exec("setpriv", [...user(61013), command, ...NO_WAIT], options)).status).toBe(75);
    holder.child.kill();
    expect(
      (await exec("setpriv", [...user(61013), command, "run", "--gpus", "1", "true"], options)).status,
    ).toBe(0);
  });

  test("is granted where no copy can be kept", async () => {
    const script = 'mount -t tmpfs -o "$1" tmpfs /dev/shm && shift && exec "$0" "$@"';
    for (const options of ["ro", "nr_inodes=2", "size=4k"]) {
      const words = ["--mount", "sh", "-c", script, ALLOT, options, ...NO_WAIT];
      expect(await exec("unshare", words, { env: box(1) })).toMatchObject({ status: 0, stderr: "" });
    }
  });

  test("lasts as long as its command in a pid namespace that sees the host's /proc", async () => {
    const inner = `exec env -i PATH="$PATH" ALLOT_SYSROOT="$ALLOT_SYSROOT" ALLOT_LEASE_DIR="$ALLOT_LEASE_DIR" sh -c '"$0" ${NO_WAIT.join(" ")}; echo $?' "$0" 8>&-`;
    const script = '"$0" run --gpus 1 sh -c "$1" "$0"; "$0" run --gpus 1 --timeout 20s true; echo $?';
    const words = ["--pid", "--fork", "--kill-child", "sh", "-c", script, ALLOT, inner];
    expect((await exec("unshare", words, { env: box(1) })).stdout).toBe("75\n0\n");
  });
});

describe("a lease that cannot be taken tells a shortage, and leaves nothing", () => {
  const INODES = [1, 2, 3, 5, 6, 7, 8].map((amount) => `nr_inodes=${amount}`);
  test.each([...INODES, "size=4k", "size=8k"])("on a disk of %s", async (options) => {
    const env = { ...box(1), ALLOT_LEASE_DIR: `${smallDisk(options)}/leases` };
    const error = await take(env).catch((thrown) => thrown);
    expect([isShortage(error), error.hint]).toEqual([true, "free some space there"]);
    expect(litter(env)).toEqual([]);
  });

  /** Takes a lease with one more of something spare each time, until that is enough. Gives each failure's causes. */
  async function failuresOf(leaveSpare) {
    const env = box(1);
    const program = `
      const fs = require("fs"), { spawn } = require("child_process"), { lease } = require("${sharedBuild()}/index.cjs");
      const codes = (error) => (error ? [error.code, ...codes(error.cause)] : []);
      (async () => {
        await (await lease()).release();
        for (let spare = 0; spare < 40; spare++) {
          const giveBack = await (${leaveSpare})(spare);
          const held = await lease({ onWait: () => {} }).catch((error) => console.log(JSON.stringify([error.message, error.hint, codes(error)])));
          await giveBack();
          if (held) return held.release();
        }
        process.exit(1);
      })()`;
    const limited = ["prlimit", "--nproc=30", "--nofile=100", "node", "-e", program];
    const { status, stdout, stderr } = await exec("setpriv", [...user(61014), ...limited], { env, cwd: "/" });
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    await until(() => litter(env).length === 0);
    return stdout.trim().split("\n");
  }

  test("with too few descriptors", async () => {
    const failures = await failuresOf(`(spare) => {
      const fds = [];
      try { for (;;) fds.push(fs.openSync("/dev/null")); } catch {}
      // Detection, which comes first, takes one.
      for (const fd of fds.splice(0, spare + 1)) fs.closeSync(fd);
      return () => fds.forEach((fd) => fs.closeSync(fd));
    }`);
    for (const line of failures) expect(line).toMatch(/ulimit -Hn.*EMFILE/);
  });

  test("with too few processes", async () => {
    const failures = await failuresOf(`async (spare) => {
      const children = [];
      do children.push(spawn("sleep", ["60"], { stdio: "ignore" }).on("error", () => {})); while (children.at(-1).pid);
      children.pop();
      const end = (some) => Promise.all(some.map((child) => new Promise((done) => child.on("exit", done).kill())));
      await end(children.splice(0, spare));
      return () => end(children);
    }`);
    for (const line of failures) expect(line).toMatch(/ulimit -u.*EAGAIN/);
  });
});

test.each([
  [["fish", "-c", "echo {}"], "x; touch MARK"],
  [["fish", "-c", "echo $argv", "{}"], "-ctouch MARK"],
  [["tcsh", "-fc", "echo {}"], "x; touch MARK"],
  [["zsh", "-opipefail", "-c", "--", "echo {}"], "x; touch MARK"],
  [["su", "root", "--session-command", "echo {}"], "x; touch MARK"],
  [["su", "root", "--", "-c", "echo {}"], "x; touch MARK"],
  [["sg", "root", "echo {}"], "x; touch MARK"],
  [["script", "/dev/null", "-qc", "echo {}"], "x; touch MARK"],
])("a sweep refuses what %j would really run as code", async (command, value) => {
  const cwd = scratch();
  const [program, ...args] = fillTemplate(command, { text: value });
  await exec(program, args, { cwd });
  expect(existsSync(`${cwd}/MARK`)).toBe(true);
  expect(() => templateFor(command, sweepOf([value]))).toThrow("would be run as code");
});
