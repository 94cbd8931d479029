// Sweeps on a real Slurm, as the executable: how busy workers are, and what --learn gains where memory is short.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { EXECUTABLE, run, scratch } from "../measure.mjs";
import { atMost, onSlurm } from "../peers.mjs";

const WORKERS = { count: 2, items: 200 };
/** In MiB. The request is ten times what all but one item need, and a node has room for one such request. */
const LEARNING = { items: 40, request: 800, usual: 80, outlier: 300, seconds: 4 };

export default function steering() {
  return onSlurm("slurm-accounting", (env) => [busyWorkers(env), learning(env)]);
}

/** The time that Slurm's own accounting charges the workers with, against the seconds that the items slept. */
function busyWorkers(env) {
  const { count, items } = WORKERS;
  const { id } = unwatched(env, Array(items).fill(1), ["--workers", `${count}`], ["sleep", "{}"]);
  const elapsed = run(["sacct", "-nXPj", id.split(":")[1], "-o", "ElapsedRaw"], { env }).stdout;
  const held = elapsed.split("\n").reduce((total, seconds) => total + Number(seconds), 0);
  return {
    work: `${items} one-second items in ${count} workers`,
    measured: `busy ${((100 * items) / held).toFixed(1)}% of the ${held} s that they were held`,
    guard: "≥ 95%",
    holds: items / held >= 0.95,
  };
}

function learning(env) {
  const { items, request, usual, outlier, seconds } = LEARNING;
  const lines = Array.from({ length: items }, (_, at) => (at === items / 2 ? outlier : usual));
  const command = ["perl", "-e", `vec($held, ($ARGV[0] << 20) - 1, 8) = 1; sleep ${seconds}`, "{}"];
  const [learned, plain] = [["--trial", "3", "--learn"], []].map(
    (flags) => unwatched(env, lines, ["--memory", `${request}M`, ...flags], command).ms,
  );
  return atMost(
    `${items} items that ask for ten times too much, with --trial 3 --learn over without`,
    learned,
    plain,
    1,
  );
}

/** From its submission to its last item's end. Only the queue is looked at meanwhile. */
function unwatched(slurm, lines, flags, command) {
  const cwd = scratch();
  writeFileSync(join(cwd, "items"), lines.join("\n"));
  const options = { cwd, env: { ...slurm, XDG_STATE_HOME: cwd } };
  const allot = (...args) => run([EXECUTABLE, ...args], options).stdout.trim();
  const id = allot("submit", "--to", "slurm", "--each", "items", ...flags, "--", ...command);
  while (run(["squeue", "-h", "-o", "%Z"], options).stdout.includes(cwd)) run(["sleep", "1"]);
  const { counts, submittedAt, endedAt } = JSON.parse(allot("wait", "--json", id));
  if (counts.completed !== lines.length) throw new Error(`the sweep failed: ${JSON.stringify(counts)}`);
  return { id, ms: Date.parse(endedAt) - Date.parse(submittedAt) };
}
