// Sweeps on a made-up machine of 8 cards: how close they come to the ideal time, and how much memory they take.
import { spawn } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";
import { ALLOT, ENV, scratch } from "../measure.mjs";

const CARDS = 8;

export default async function sweeps() {
  const ideal = (200 * 0.5) / CARDS;
  const timed = await sweep(200, ["sleep", "{}"], "0.5");
  const large = await sweep(10_000, ["true"], "x", true);
  return [
    {
      work: `200 half-second one-GPU commands on ${CARDS} cards`,
      measured: `${timed.seconds.toFixed(2)} s, ${(timed.seconds / ideal).toFixed(3)}× the ideal ${ideal} s`,
      target: "≤ 1.1×",
      holds: timed.seconds <= 1.1 * ideal,
    },
    {
      work: "10,000 lines: the most resident memory of all its processes together, --wait included",
      measured: `${large.megabytes.toFixed(0)} MB, in ${large.seconds.toFixed(0)} s`,
      target: "< 150 MB",
      holds: large.megabytes < 150,
    },
  ];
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
  let [said, peak] = ["", 0];
  child.stderr.on("data", (text) => {
    said += text;
  });
  const scale = setInterval(() => {
    if (weigh) peak = Math.max(peak, residentBytes(child.pid));
  }, 200);
  const status = await new Promise((resolve) => child.on("close", resolve));
  const seconds = (performance.now() - start) / 1000;
  clearInterval(scale);
  if (status !== 0 || !said.includes(`${lines} completed`)) throw new Error(`the sweep failed: ${said}`);
  return { seconds, megabytes: peak / 1e6 };
}

/** Pages that processes share count once for each. A child that has yet to exec is its parent's memory over again. */
function residentBytes(root) {
  const processes = readdirSync("/proc").flatMap((pid) => {
    try {
      const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ").at(-1).split(" ");
      const forked = (Number(fields[6]) & 0x40) !== 0;
      return [{ pid: Number(pid), parent: Number(fields[1]), bytes: forked ? 0 : Number(fields[21]) * 4096 }];
    } catch {
      return [];
    }
  });
  const family = new Set([root]);
  for (const pid of family) for (const each of processes) if (each.parent === pid) family.add(each.pid);
  return processes.reduce((total, { pid, bytes }) => total + (family.has(pid) ? bytes : 0), 0);
}
