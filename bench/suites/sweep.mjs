// Local sweeps: what a trivial item costs; and on a made-up machine of 8 cards, how close they come to the ideal
// time and how much memory they take.
import { spawn } from "node:child_process";
import { readdirSync, readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { ALLOT, ENV, EXECUTABLE, median, run, scratch } from "../measure.mjs";

const CARDS = 8;

export default async function sweeps() {
  const ideal = (200 * 0.5) / CARDS;
  const timed = await sweep(200, ["sleep", "{}"], "0.5");
  const large = await sweep(10_000, ["true"], "x", true);
  return [
    ...trivialItems(),
    {
      work: `200 half-second one-GPU commands on ${CARDS} cards`,
      measured: `${timed.seconds.toFixed(2)} s, ${(timed.seconds / ideal).toFixed(3)}× the ideal ${ideal} s`,
      guard: "≤ 1.1×",
      holds: timed.seconds <= 1.1 * ideal,
    },
    {
      work: "10,000 lines: the most resident memory of all its processes together, --wait included",
      measured: `${large.once.toFixed(0)} MB (${large.plain.toFixed(0)} MB if shared pages count for each process), in ${large.seconds.toFixed(0)} s`,
      guard: "< 150 MB",
      holds: large.once < 150,
    },
  ];
}

/** On this machine's own CPUs, an item on each. */
function trivialItems() {
  const jobs = `${availableParallelism()}`;
  const allot = [EXECUTABLE, "submit", "--to", "local", "--each", "items", "--wait", "--", "true"];
  const entrants = {
    allot: [1000, allot],
    parallel: [1000, ["parallel", "--jobs", jobs, "--arg-file", "items", "true"]],
    xargs: [1000, ["xargs", "-P", jobs, "-n", "1", "-a", "items", "true"]],
    large: [10_000, allot],
  };
  const times = { allot: [], parallel: [], xargs: [], large: [] };
  for (let round = 0; round < 5; round++) {
    for (const [name, [lines, command]] of Object.entries(entrants))
      times[name].push(msForEach(lines, command));
  }
  const [own, parallel, xargs, large] = Object.values(times).map(median);
  return [
    {
      work: `1,000 trivial items on ${jobs} CPUs, as the executable`,
      measured: `${own.toFixed(2)} s, ${(parallel / own).toFixed(2)}× as fast as GNU parallel's ${parallel.toFixed(2)} s`,
      guard: "≥ 1.5×",
      holds: parallel / own >= 1.5,
    },
    {
      work: "The same against xargs, which keeps no output, figures or queue",
      measured: `${(xargs / own).toFixed(2)}× as fast as its ${xargs.toFixed(2)} s`,
      holds: null,
    },
    {
      work: "Each of 10,000 such items",
      measured: `${large.toFixed(2)} ms, ${(large / own).toFixed(2)}× that of 1,000`,
      guard: "≤ 1.1×",
      holds: large / own <= 1.1,
    },
  ];
}

/** In a new directory each time, since a sweep leaves a file for each item. */
function msForEach(lines, command) {
  const cwd = scratch();
  writeFileSync(join(cwd, "items"), "x\n".repeat(lines));
  const env = { ...ENV, XDG_STATE_HOME: cwd, ALLOT_LEASE_DIR: join(cwd, "leases") };
  const start = performance.now();
  run(command, { cwd, env, stdio: ["ignore", "ignore", "pipe"] });
  return (performance.now() - start) / lines;
}

/** From the start of `allot submit --wait` to its end. */
async function sweep(lines, command, line, weigh = false) {
  const root = scratch();
  const machine = makeMachine(join(root, "machine"), { files: plainFiles(64), nvidia: { count: CARDS } });
  writeFileSync(join(root, "items"), `${line}\n`.repeat(lines));
  const env = { ...ENV, ...machine, XDG_STATE_HOME: root, ALLOT_LEASE_DIR: join(root, "leases") };
  const args = ["submit", "--to", "local", "--gpus", "1", "--each", "items", "--wait", "--", ...command];
  const start = performance.now();
  const child = spawn(ALLOT, args, { env, cwd: root, stdio: ["ignore", "ignore", "pipe"] });
  let said = "";
  const peak = { plain: 0, once: 0 };
  child.stderr.on("data", (text) => {
    said += text;
  });
  const scale = setInterval(() => {
    for (const [key, bytes] of Object.entries(weigh ? residentBytes(child.pid) : {}))
      peak[key] = Math.max(peak[key], bytes / 1e6);
  }, 200);
  const status = await new Promise((resolve) => child.on("close", resolve));
  const seconds = (performance.now() - start) / 1000;
  clearInterval(scale);
  if (status !== 0 || !said.includes(`${lines} completed`)) throw new Error(`the sweep failed: ${said}`);
  return { seconds, ...peak };
}

/**
 * `plain` adds up what `ps` shows, which counts a program's own pages again for each process that runs it;
 * `once` counts them once. A child that has yet to exec is its parent's memory over again, and is left out.
 */
function residentBytes(root) {
  const processes = readdirSync("/proc").flatMap((pid) => {
    try {
      const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
      return [{ pid: Number(pid), parent: Number(fields[1]), forked: (Number(fields[6]) & 0x40) !== 0 }];
    } catch {
      return [];
    }
  });
  const family = new Set([root]);
  for (const pid of family) for (const each of processes) if (each.parent === pid) family.add(each.pid);
  const programs = new Map();
  let [plain, own] = [0, 0];
  for (const { pid } of processes.filter((each) => family.has(each.pid) && !each.forked)) {
    try {
      const [program, status] = [
        readlinkSync(`/proc/${pid}/exe`),
        readFileSync(`/proc/${pid}/status`, "utf8"),
      ];
      const size = (key) => Number(new RegExp(`${key}:\\s*(\\d+)`).exec(status)?.[1] ?? 0) * 1024;
      plain += size("VmRSS");
      own += size("VmRSS") - size("RssFile");
      programs.set(program, Math.max(programs.get(program) ?? 0, size("RssFile")));
    } catch {
      // It has just ended.
    }
  }
  return { plain, once: [...programs.values()].reduce((total, bytes) => total + bytes, own) };
}
