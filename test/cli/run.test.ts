import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ALLOT, alive, allot, allotJson, exec, scratch, start, startAllot, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

const bash = (script, options = {}) => exec("bash", ["-c", script, ALLOT], options);
const sorted = (text) => text.split("\n").filter(Boolean).sort();
const tasks = (amount, script, flags = [], env = {}) =>
  startAllot(["run", "--tasks", `${amount}`, ...flags, "--", "sh", "-c", script], {
    env: { ...machine(), ...env },
  });
const pidsIn = (text) => [...text.matchAll(/pid (\d+)/g)].map(([, pid]) => Number(pid));

describe("one task is as transparent as env", () => {
  test("the command takes over the process, its status and its death by a signal", async () => {
    const { child, done } = startAllot([
      "run",
      "--",
      "sh",
      "-c",
      "echo $$; cat /proc/$$/task/*/children; exit 42",
    ]);
    expect(await done).toMatchObject({
      status: 42,
      stderr: "",
      stdout: expect.stringMatching(new RegExp(`^${child.pid}\\n\\d* ?$`)),
    });
    expect((await allot(["run", "sh", "-c", "kill -USR1 $$"])).signal).toBe("SIGUSR1");
  });

  test("stdin, descriptors, limits, the umask and ignored signals pass through", async () => {
    const probe =
      "sh -c 'cat; cat <&3; cat <&9; cat /dev/fd/20; ls /proc/$$/fd; ulimit -n; umask; grep -E ^Sig[IB] /proc/self/status'";
    const under = (wrapper) =>
      bash(
        `ulimit -Sn 200; umask 27; trap '' USR2; nohup ${wrapper} ${probe} 3<<<three 9<<<nine 20<<<twenty`,
        { input: "in\n" },
      );
    const [plain, wrapped] = await Promise.all([under("env"), under('"$0" run --')]);
    expect(plain.stdout).toMatch(/^in\nthree\nnine\ntwenty\n/);
    expect(wrapped).toEqual(plain);
  });

  test("the terminal passes through", async () => {
    const line = `"$ALLOT" run sh -c 'test -t 0 -a -t 1 && echo yes >/dev/tty'`;
    const { stdout } = await exec("script", ["-qec", line, "/dev/null"], { env: { ALLOT } });
    expect(stdout).toContain("yes");
  });

  test.each([1, 2])("with %i task(s), every variable and argument arrives byte for byte", async (amount) => {
    const odd = `f() { echo "fn $1"; }; export -f f; export RAW=$'a\\xff\\n' PS1='$ ' IFS=x OPTIND=7 PYTHONUNBUFFERED= allot_word=mine; set -- env -u SHLVL -u PWD 'a.b-c=d e'`;
    const show = `bash -c 'f "$1" | od -An -tx1; printf "[%s]" "$@"; echo; od -An -tx1 -v </proc/$$/environ' - $'\\xfe' '' "'\\"" '$(x)' --tasks`;
    const under = async (wrapper) => {
      const dir = scratch();
      await bash(
        `${odd}; "$@" ${wrapper} ${show} >rank-0.log`.replace(
          amount > 1 && wrapper ? " >rank-0.log" : /$^/,
          "",
        ),
        { cwd: dir, env: { HOME: "/", ALLOT_LEASE_DIR: "/none" } },
      );
      const [fn, args, ...rest] = readFileSync(`${dir}/rank-0.log`, "latin1").split("\n");
      const variables = Buffer.from(rest.join("").replaceAll(" ", ""), "hex").toString("latin1").split("\0");
      return {
        fn,
        args,
        variables: variables.filter((entry) => !/^(ALLOT_(?!LEASE|FRONT)|_=)/.test(entry)).sort(),
      };
    };
    const plain = await under("");
    expect(plain.variables).toEqual(
      expect.arrayContaining(["a.b-c=d e", "RAW=a\xff\n", expect.stringContaining("BASH_FUNC_f")]),
    );
    expect(
      await under(
        `"$0" run --threads off ${amount > 1 ? "--tasks 2 --oversubscribe --output-dir ." : ""} --`,
      ),
    ).toEqual(plain);
  });

  test.each([
    [["no-such-program"], 127, "command not found"],
    [["--tasks", "2", "no-such-program"], 127, "command not found"],
    [["/etc/passwd"], 126, "not executable"],
    [["echo hi"], 127, "sh -c"],
    [[], 125, "needs a command"],
    [["--tasks", "2", "--output-dir", "/proc/x", "true"], 125, "cannot make the output directory"],
    [["--tasks", "4", "mpirun", "-n", "2", "true"], 125, "4 tasks contradicts the 2"],
    [["--task", "2", "true"], 125, "did you mean --tasks?"],
    [["--tasks", "65", "true"], 125, "65 tasks cannot run on the 64 CPUs"],
  ])("run %j exits with %i", async (args, status, message) => {
    expect(await allot(["run", ...args], { env: machine() })).toMatchObject({
      status,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });

  test("help goes to stdout, and a program with = in its name runs", async () => {
    expect((await allot(["run", "--help"])).stdout).toContain("Examples:");
    const cwd = scratch();
    writeFileSync(`${cwd}/lr=1`, "#!/bin/sh\necho ran\n", { mode: 0o755 });
    expect((await allot(["run", "./lr=1"], { cwd })).stdout).toBe("ran\n");
  });

  test("no .env or bunfig.toml in the working directory is read", async () => {
    const cwd = scratch();
    writeFileSync(`${cwd}/.env`, "SLURM_JOB_ID=1\nLEAK=1\n");
    writeFileSync(`${cwd}/bunfig.toml`, 'preload = ["./missing.js"]\n');
    expect((await allot(["job", "scheduler"], { cwd })).stdout).toBe("local\n");
    expect((await allot(["run", "sh", "-c", "echo ${LEAK-none}"], { cwd })).stdout).toBe("none\n");
  });
});

describe("several tasks", () => {
  test("each sees its own share, and only rank 0 reads stdin", async () => {
    const script = `echo $ALLOT_RANK $OMP_NUM_THREADS $("${ALLOT}" job cpus) $(cat)`;
    const { stdout } = await allot(["run", "--tasks", "3", "sh", "-c", script], {
      env: machine({ cpus: 7 }),
      input: "in",
    });
    expect(sorted(stdout)).toEqual(["0 3 3 in", "1 2 2", "2 2 2"]);
  });

  test("output comes in whole lines, each on its own stream, with its rank", async () => {
    const script =
      'i=0; while [ $i -lt 2000 ]; do printf "a$ALLOT_RANK"; printf "b$ALLOT_RANK\\n"; i=$((i+1)); done; echo e >/dev/stderr; printf last';
    const { stdout, stderr } = await tasks(3, script, ["--prefix"]).done;
    expect(sorted(stdout)).toEqual(
      [0, 1, 2].flatMap((rank) => [...Array(2000).fill(`${rank}: a${rank}b${rank}`), `${rank}: last`]),
    );
    expect(sorted(stderr)).toEqual(["0: e", "1: e", "2: e"]);
  });

  test("long lines stay whole in one pipe that is read slowly", async () => {
    const script = `"$0" run --tasks 2 sh -c 'for i in 1 2 3; do head -c 300000 /dev/zero | tr "\\\\0" $ALLOT_RANK; echo; done >&$((ALLOT_RANK + 1))' 2>&1 | dd bs=512 2>/dev/null`;
    const lines = sorted((await bash(script, { env: machine() })).stdout);
    expect(lines.map((line) => `${[...new Set(line)]} ${line.length}`)).toEqual(
      [..."000111"].map((rank) => `${rank} 300000`),
    );
  });

  test("a progress bar shows before its line ends", async () => {
    const run = tasks(2, 'printf "\\r50%%"; sleep 600');
    await run.sees(/50%[\s\S]*50%/);
    run.child.kill("SIGTERM");
    expect((await run.done).status).toBe(143);
  });

  test("a reader that leaves ends the tasks, as in any pipeline", async () => {
    const { stdout } = await bash('"$0" run --tasks 2 yes | head -n 1; echo "${PIPESTATUS[0]}"', {
      env: machine(),
    });
    expect(stdout).toBe("y\n141\n");
  });

  test.each([1, 2])("%i can write to a file each", async (amount) => {
    const dir = `${scratch()}/logs`;
    expect(
      await tasks(amount, "echo out $ALLOT_RANK; echo err >&2", ["--output-dir", dir]).done,
    ).toMatchObject({ status: 0, stdout: "", stderr: "" });
    expect(readFileSync(`${dir}/rank-${amount - 1}.log`, "utf8")).toBe(`out ${amount - 1}\nerr\n`);
  });

  test.each(["USR1", "USR2", "TERM", "INT", "HUP"])("SIG%s reaches every task", async (signal) => {
    const run = tasks(2, `trap 'echo got $ALLOT_RANK; exit 0' ${signal}; echo ready; sleep 600 & wait`);
    await run.sees(/ready\nready/);
    run.child.kill(`SIG${signal}`);
    const { status, stdout, stderr } = await run.done;
    expect({ status, stderr, got: sorted(stdout).slice(0, 2) }).toEqual({
      status: 0,
      stderr: "",
      got: ["got 0", "got 1"],
    });
  });

  test("under nohup a hang-up is ignored", async () => {
    const run = start(
      "nohup",
      [ALLOT, "run", "--tasks", "2", "sh", "-c", "trap 'exit 0' USR1; echo ready; sleep 600 & wait"],
      { env: machine() },
    );
    await run.sees(/ready\nready/);
    run.child.kill("SIGHUP");
    run.child.kill("SIGUSR1");
    expect((await run.done).status).toBe(0);
  });

  test("Ctrl-Z stops the tasks, and they go on again", async () => {
    // In a group of its own, since the kernel may hang up on a whole group that has a stopped member.
    const run = startAllot(["run", "--tasks", "2", "sh", "-c", "echo pid $$; exec sleep 600"], {
      env: machine(),
      detached: true,
    });
    await run.sees(/pid.*\npid.*\n/);
    const states = () =>
      [run.child.pid, ...pidsIn(run.seen.stdout)].map((pid) =>
        readFileSync(`/proc/${pid}/stat`, "utf8").includes(") T"),
      );
    run.child.kill("SIGTSTP");
    await until(() => states().every(Boolean));
    run.child.kill("SIGCONT");
    await until(() => !states().some(Boolean));
    run.child.kill("SIGTERM");
    expect((await run.done).status).toBe(143);
  });

  test("when one fails the rest get TERM, then KILL, and the first to fail is named", async () => {
    const dir = scratch();
    const script = `cd ${dir}; case $ALLOT_RANK in
      0) trap 'echo saved; exit 9' TERM; touch 0; sleep 600 & wait;;
      1) trap '' TERM; echo pid $$; touch 1; exec sleep 600;;
      2) until [ -e 0 -a -e 1 ]; do sleep 0.02; done; exit 7;; esac`;
    const { status, stdout, stderr } = await tasks(3, script, ["--grace", "0.5"]).done;
    expect({ status, stderr }).toEqual({
      status: 7,
      stderr: "allot: task 2 exited with status 7; stopping the other 2 tasks\n",
    });
    expect(stdout).toContain("saved");
    expect(pidsIn(stdout).map(alive)).toEqual([false]);
  });

  const LITTER = "sleep 600 & echo pid $!; setsid sleep 600 & echo pid $!; env -i sleep 600 & echo pid $!";

  test("no process is left behind, not even one that made a session of its own", async () => {
    const { status, stdout } = await tasks(2, LITTER).done;
    expect([status, ...pidsIn(stdout).map(alive)]).toEqual([0, ...Array(6).fill(false)]);
  });

  test("nor when allot itself is killed", async () => {
    const run = tasks(2, `${LITTER}; echo pid $$; wait`);
    await until(() => pidsIn(run.seen.stdout).length === 8);
    run.child.kill("SIGKILL");
    expect(await until(() => !pidsIn(run.seen.stdout).some(alive))).toBe(true);
  });

  test("--bind pins real tasks to disjoint CPUs", async () => {
    const { cpus } = await allotJson(["job"]);
    const { stdout } = await allot([
      "run",
      "--tasks",
      "cpu",
      "--bind",
      "grep",
      "Cpus_allowed_list",
      "/proc/self/status",
    ]);
    expect(new Set(stdout.match(/:\t\d+$/gm)).size).toBe(cpus);
  });

  test("runs at the same time get different ports, though none is listening yet", async () => {
    const runs = [1, 2, 2, 1].map((amount) =>
      tasks(amount, "echo port $MASTER_PORT; exec sleep 600", ["--framework", "torch"]),
    );
    const ports = await Promise.all(runs.map(async (run) => (await run.sees(/port (\d+)/))[1]));
    expect(new Set(ports).size).toBe(4);
  });

  test("in an Indexed Job each pod starts its own tasks, with ranks from its index", async () => {
    const pod = {
      KUBERNETES_SERVICE_HOST: "192.0.2.1",
      JOB_COMPLETION_INDEX: "1",
      ALLOT_NODES: "2",
      ALLOT_JOB_NAME: "train",
      ALLOT_SUBDOMAIN: "train",
    };
    const { stdout } = await allot(
      ["run", "--framework", "torch", "sh", "-c", "echo $RANK/$WORLD_SIZE $LOCAL_RANK $MASTER_ADDR"],
      { env: { ...machine({ gpus: 2 }), ...pod } },
    );
    expect(sorted(stdout)).toEqual(["2/4 0 train-0.train", "3/4 1 train-0.train"]);
  });
});

// The launchers are stand-ins that do what the manuals promise at the least: pbsdsh passes on no
// variable, directory or status. The real srun and qrsh are in test/clusters.
describe("across nodes", () => {
  const JOBS = {
    pbsdsh: { PBS_JOBID: "7", PBS_NUM_PPN: "1", PBS_NODEFILE: "/nodes" },
    blaunch: { LSB_JOBID: "7", LSB_MCPU_HOSTS: "localhost 4 other 2" },
  };
  function cluster(launcher, body) {
    const files = { "/nodes": `${"localhost\n".repeat(4)}other\nother\n` };
    const [head, other] = [
      machine({ files }),
      machine({ files: { ...files, "/proc/sys/kernel/hostname": "other" } }),
    ];
    mkdirSync(`${head.ALLOT_SYSROOT}/bin`, { recursive: true });
    const variables = Object.entries({ ...JOBS[launcher], ALLOT_SYSROOT: other.ALLOT_SYSROOT }).map(
      ([name, value]) => `${name}='${value}'`,
    );
    const script =
      body ?? `echo "${launcher} $1 $2" >&2; shift 2; cd /; env -i ${variables.join(" ")} "$@"; exit 0`;
    writeFileSync(`${head.ALLOT_SYSROOT}/bin/${launcher}`, `#!/bin/sh\n${script}\n`, { mode: 0o755 });
    return { ...head, ...JOBS[launcher], MINE: "kept" };
  }

  test.each([
    ["pbsdsh", "pbsdsh -n 4"],
    ["blaunch", "blaunch -n other"],
  ])("%s starts every task, each with its own share", async (launcher, call) => {
    const cwd = scratch();
    const script = `echo $OMP_NUM_THREADS $("${ALLOT}" job cpus) $("${ALLOT}" job host) $MINE $PWD`;
    const { status, stdout, stderr } = await allot(
      ["run", "--tasks-per-node", "2", "--prefix", "sh", "-c", script],
      { cwd, env: cluster(launcher) },
    );
    expect({ status, stderr }).toEqual({
      status: 0,
      stderr: `allot: starting 4 tasks on 2 nodes\n${call}\n`,
    });
    expect(sorted(stdout)).toEqual(
      ["0: 2 2 localhost", "1: 2 2 localhost", "2: 1 1 other", "3: 1 1 other"].map(
        (line) => `${line} kept ${cwd}`,
      ),
    );
  });

  test("a node's only task has Python's buffering off", async () => {
    const { stdout } = await allot(["run", "printenv", "PYTHONUNBUFFERED"], { env: cluster("pbsdsh") });
    expect(stdout).toBe("1\n1\n");
  });

  test("a failure on one node ends the others, with its status", async () => {
    const { status, stderr } = await allot(["run", "sh", "-c", "[ $ALLOT_RANK = 1 ] && exit 5; sleep 600"], {
      env: cluster("pbsdsh"),
    });
    expect({ status, stderr }).toEqual({
      status: 5,
      stderr: expect.stringContaining("task 1 failed with status 5"),
    });
  });

  test("a warning reaches every node", async () => {
    const run = startAllot(
      ["run", "sh", "-c", "trap 'echo got; exit 0' USR1; echo ready; sleep 600 & wait"],
      { env: cluster("blaunch") },
    );
    await run.sees(/ready\nready/);
    run.child.kill("SIGUSR1");
    expect(await run.done).toMatchObject({ status: 0, stdout: "ready\nready\ngot\ngot\n" });
  });

  test("a start that never completes times out, and names the missing host", async () => {
    const { status, stderr } = await allot(["run", "--start-timeout", "3", "--grace", "0", "sleep", "600"], {
      env: cluster("blaunch", "exec sleep 600"),
    });
    expect({ status, stderr }).toEqual({
      status: 125,
      stderr: expect.stringContaining("nothing started on other within 3s"),
    });
  });
});

describe("plan and env", () => {
  test("plan prints a table", async () => {
    const { stdout } = await allot(["plan", "--tasks", "gpu", "--threads", "2x2"], {
      env: { ...machine({ cpus: 8, gpus: 8 }), CUDA_VISIBLE_DEVICES: "5,7" },
    });
    expect(stdout).toMatch(
      /^2 tasks on 1 node\nRANK.*\n0 +localhost +4 +2×2 +1 \(5\)\n1 +localhost +4 +2×2 +1 \(7\)\n$/,
    );
  });

  test("env prints one task's variables, and its text stays text", async () => {
    const env = { ...machine({ cpus: 8 }), MASTER_ADDR: "a'b $(echo c);" };
    const script =
      'eval "$(MASTER_ADDR=$X "$0" env --framework torch --tasks 2 --rank 1)"; echo "$RANK $OMP_NUM_THREADS $ALLOT_HEAD_HOST"';
    expect((await bash(script, { env: { ...env, X: env.MASTER_ADDR, MASTER_ADDR: "" } })).stdout).toBe(
      `1 4 ${env.MASTER_ADDR}\n`,
    );
    expect(await allotJson(["env", "--tasks", "4"], { env })).toMatchObject({
      ALLOT_RANK: "0",
      OMP_NUM_THREADS: "2",
    });
    expect(await allot(["env", "--rank", "1"], { env })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("no rank 1"),
    });
  });
});
