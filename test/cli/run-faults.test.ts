import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ALLOT, alive, exec, ROOT, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";

const bash = (script, env = {}, cwd = scratch()) =>
  exec("bash", ["-c", script, ALLOT], { env: { ...machine(), ...env }, cwd });

describe("output that cannot be written", () => {
  test.each(["--tasks 2 echo result", "--prefix yes"])("ends run %s, and names the cause", async (args) => {
    expect(await bash(`"$0" run ${args} >/dev/full`)).toMatchObject({
      status: 125,
      stderr: "allot: cannot write the tasks' stdout: ENOSPC: no space left on device, write\n",
    });
  });

  test("is an error on stderr too, also in an unfinished line", async () => {
    expect((await bash(`"$0" run --tasks 2 sh -c 'printf a >&2' 2>/dev/full`)).status).toBe(125);
  });

  test("makes the library's run throw", async () => {
    const program = `require("${ROOT}").run(["echo"], { tasks: 2 }).catch((e) => console.error(e.code, e.cause.code))`;
    expect((await bash(`node -e '${program}' >/dev/full`)).stderr).toBe("failed ENOSPC\n");
  });

  test("is SIGPIPE where the reader has gone", async () => {
    const { stdout, stderr } = await bash(`"$0" run --tasks 2 yes | head -n 1; echo "\${PIPESTATUS[0]}"`);
    expect(stdout).toBe("y\n141\n");
    expect(stderr).not.toContain("cannot write");
  });
});

describe("an unfinished last line", () => {
  test("stays as it is", async () => {
    const script = `"$0" run --tasks 2 sh -c '[ $ALLOT_RANK = 1 ] || printf "\\377\\n\\0"' | od -An -tx1`;
    expect((await bash(script)).stdout).toBe(" ff 0a 00\n");
  });

  test("is kept apart from another task's, also where stderr joins stdout", async () => {
    const script = `"$0" run --tasks 2 sh -c 'printf a >&$((ALLOT_RANK + 1))' 2>&1`;
    expect((await bash(script)).stdout).toBe("a\na");
  });
});

describe("with few descriptors", () => {
  test("two for each task are enough, and the pipes are real ones", async () => {
    // The executable keeps five: its runtime duplicates each pipe, and has one for each child.
    const limit = process.env.ALLOT_TEST_BIN ? 256 : 128;
    const script = `ulimit -n ${limit}; "$0" run --tasks 40 --oversubscribe sh -c 'echo >/dev/stdout'`;
    expect(await bash(script)).toMatchObject({ status: 0, stdout: "\n".repeat(40) });
  });

  test("too few name the limit, and no pipe or task is left", async () => {
    const [TMPDIR, cwd] = [scratch(), scratch()];
    const task = "echo $$ >>pids; exec sleep 60";
    const script = `ulimit -n 64; "$0" run --tasks 40 --oversubscribe sh -c '${task}'`;
    expect(await bash(script, { TMPDIR }, cwd)).toMatchObject({
      status: 125,
      stderr: "allot: cannot start 40 tasks: too many files are open (EMFILE)\n  the limit is ulimit -Hn\n",
    });
    expect(readdirSync(TMPDIR)).toEqual([]);
    expect(readFileSync(`${cwd}/pids`, "utf8").trim().split("\n").filter(alive)).toEqual([]);
  });
});

describe("Python's buffering", () => {
  test("is off, so that its last line survives a kill", async () => {
    const program = "import os; print('last'); os.kill(os.getpid(), 9)";
    expect((await bash(`"$0" run --prefix python3 -c "${program}"`)).stdout).toBe("0: last\n");
  });

  test("stays as the user set it, and for a task that allot becomes", async () => {
    const show = `sh -c 'echo "[\${PYTHONUNBUFFERED-unset}]"'`;
    const { stdout } = await bash(`PYTHONUNBUFFERED= "$0" run --prefix ${show}; "$0" run ${show}`);
    expect(stdout).toBe("0: []\n[unset]\n");
  });
});
