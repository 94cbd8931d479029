// Starting and supervising tasks. The launchers listen on every interface, so this suite
// starts itself again where loopback is the only network.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { compile } from "../../scripts/compile.mjs";
import { ALLOT, EXECUTABLE, race, run, scratch } from "../measure.mjs";
import { atLeast, toolsEnv, within } from "../peers.mjs";

const SELF = fileURLToPath(import.meta.url);
const EIGH = "import numpy as n; a = n.random.rand(400, 400); [n.linalg.eigh(a + a.T) for _ in range(40)]";

export default function suite() {
  const offline = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"];
  return JSON.parse(run([...offline, process.execPath, SELF], { env: toolsEnv() }).stdout);
}

if (process.argv[1] === SELF)
  console.log(JSON.stringify([...launching(), ...(await resident()), ...(await output()), numpy()]));

function two(command, flags = [], allot = EXECUTABLE) {
  return [allot, "run", "--tasks", "2", ...flags, "--", ...command];
}

/** An executable that does nothing: no work in allot can make a start quicker than this. */
function emptyExecutable() {
  const dir = scratch();
  writeFileSync(`${dir}/empty.js`, "");
  compile(`${dir}/empty.js`, `${dir}/empty`);
  return [`${dir}/empty`];
}

/** Each guard is about a quarter below what was measured, which is more than runs differ by. */
function launching() {
  const options = { env: process.env };
  const ours = { allot: two(["true"]), empty: emptyExecutable() };
  const mpich = ["mpiexec.mpich", "-n", "2", "true"];
  const openMpi = ["mpirun.openmpi", "-n", "2", "true"];
  const torchrun = ["torchrun", "--nproc-per-node", "2", "--no-python", "true"];
  const mpi = race({ ...ours, mpich, openMpi }, 41, options);
  const torch = race({ ...ours, torchrun }, 7, options);
  const against = (peer, times, theirs, guard) => {
    const row = atLeast(
      `run --tasks 2 -- true as the executable, against ${peer}`,
      times.allot,
      theirs,
      guard,
    );
    const floor = `an empty executable is ${(theirs / times.empty).toFixed(2)}× (${times.empty.toFixed(1)} ms)`;
    return { ...row, measured: `${row.measured}; ${floor}` };
  };
  return [
    against("torchrun", torch, torch.torchrun, 60),
    against("Open MPI's mpirun", mpi, mpi.openMpi, 1.7),
    against("MPICH's mpiexec", mpi, mpi.mpich, 0.25),
  ];
}

function megabytes(pid, field) {
  try {
    return (
      Number(new RegExp(`${field}:\\s+(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1] ?? 0) /
      1024
    );
  } catch {
    return 0;
  }
}

async function resident() {
  const withChildren = (pid) =>
    readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8")
      .split(" ")
      .filter(Boolean)
      .reduce((all, child) => all + withChildren(child), megabytes(pid, "VmRSS"));
  const halfway = async ([command, ...args]) => {
    const child = spawn(command, args);
    await sleep(600);
    const used = withChildren(child.pid);
    await once(child, "exit");
    return used;
  };
  const more = (await halfway([ALLOT, "run", "--", "sleep", "1"])) - (await halfway(["sleep", "1"]));
  return [within("run -- sleep 1, resident above sleep 1", more, 5, "MB")];
}

async function output() {
  const file = `${scratch()}/lines`;
  writeFileSync(file, `${"x".repeat(79)}\n`.repeat(1_250_000));
  const piped = (command) => ["sh", "-c", '"$@" | cat >/dev/null', "sh", ...command];
  const prefixed = (files, allot) => two(["cat", ...files], ["--prefix"], allot);
  const mpirun = ["mpirun.openmpi", "--tag-output", "-n", "2", "cat", file];
  const times = race(
    { executable: piped(prefixed([file])), onNode: piped(prefixed([file], ALLOT)), mpirun: piped(mpirun) },
    3,
    { env: process.env },
  );
  const peak = async ([command, ...args]) => {
    const child = spawn(command, args, { stdio: "ignore" });
    let most = 0;
    for (; child.exitCode === null; await sleep(5)) most = Math.max(most, megabytes(child.pid, "VmHWM"));
    return most;
  };
  const [small, large] = [await peak(prefixed([file])), await peak(prefixed(Array(10).fill(file)))];
  return [
    atLeast(
      "200 MB of prefixed output as the executable, against mpirun --tag-output",
      times.executable,
      times.mpirun,
      1,
    ),
    atLeast("the same on Node", times.onNode, times.mpirun, 1),
    {
      work: "its peak memory for 200 MB and for 2 GB",
      measured: `${small.toFixed(0)} MB and ${large.toFixed(0)} MB`,
      guard: "flat",
      holds: large < 1.5 * small,
    },
  ];
}

function numpy() {
  const plainly = ["sh", "-c", 'python -c "$0" & python -c "$0"; wait', EIGH];
  const times = race({ allot: two(["python", "-c", EIGH]), plainly }, 5, { env: process.env });
  return {
    ...atLeast("two NumPy tasks, against the same two started plainly", times.allot, times.plainly, 1),
    holds: null,
  };
}
