// What --freeze adds to a submission, and to the start and end of an item, for a tree that has not changed.
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ALLOT, ENV, median, run, scratch } from "../measure.mjs";
import { atMost } from "../peers.mjs";

const ROUNDS = 5;
const ITEMS = 11;

export default async function freeze() {
  const [small, large] = [await measure(10_000), await measure(100_000)];
  const shown = ({ wall, cpu }) => `${wall.toFixed(0)} ms, with ${cpu.toFixed(0)} ms of CPU`;
  const row = (work, times) => ({ work, measured: shown(times), holds: null });
  const seen = (work, wall) => ({ work, measured: `${wall.toFixed(0)} ms`, holds: null });
  return [
    {
      ...row("--freeze adds, for 10,000 unchanged files", small.added),
      guard: "< 1 s",
      holds: small.added.wall < 1000,
    },
    row("for 100,000", large.added),
    atMost("100,000 over 10,000", large.added.wall, small.added.wall, 12),
    row("the first submission of 10,000, which stores them", small.first),
    row("of 100,000", large.first),
    row("recording the commit adds to a plain submission, for 10,000", small.commit),
    row("for 100,000", large.commit),
    seen("a job's working copy of 10,000, made and removed", small.copy),
    seen("each further item of a sweep, which takes that copy over", small.item),
  ];
}

async function measure(files) {
  const [root, home] = [scratch(), scratch()];
  const env = { ...ENV, HOME: home, ALLOT_LEASE_DIR: join(home, "leases") };
  makeTree(root, files, env);
  // allot reads a file again while it is new enough to change unseen.
  await sleep(2100);
  const submit = (words, cwd = root) => timed([ALLOT, "submit", "--to", "local", ...words], { env, cwd });

  // Behind this job none starts, so only the submission is timed.
  const gate = submit(["--", "sleep", "3600"], home).stdout.trim();
  const held = (flags, cwd) => {
    const times = submit([...flags, "--after", gate, "--", "true"], cwd);
    run([ALLOT, "cancel", times.stdout.trim()], { env });
    return times;
  };
  let [first, rounds] = [];
  try {
    first = held(["--freeze"]);
    rounds = Array.from({ length: ROUNDS }, () => ({
      frozen: held(["--freeze"]),
      plain: held([]),
      outside: held([], home),
    }));
  } finally {
    run([ALLOT, "cancel", gate], { env });
  }
  const between = (more, less) => {
    const of = (key) => median(rounds.map((round) => round[more][key] - round[less][key]));
    return { wall: of("wall"), cpu: of("cpu") };
  };
  const submitting = { first, added: between("frozen", "plain"), commit: between("plain", "outside") };
  if (files > 10_000) return submitting;

  writeFileSync(join(home, "items"), "x\n".repeat(ITEMS));
  const each = ["--each", join(home, "items"), "--max-running", "1"];
  const extra = (flags, command) => {
    const whole = (more) => submit([...more, ...flags, "--wait", "--", ...command]).wall;
    return median([0, 1, 2].map(() => whole(["--freeze"]) - whole([])));
  };
  const job = extra([], ["test", "-s", "d99/f9999.py"]);
  const sweep = extra(each, ["test", "{}", "-a", "-s", "d99/f9999.py"]);
  return { ...submitting, copy: job - submitting.added.wall, item: (sweep - job) / (ITEMS - 1) };
}

/** Files of 2 KB that all differ, a hundred to a directory, in one commit. */
function makeTree(root, files, env) {
  for (let file = 0; file < files; file++) {
    const directory = join(root, `d${Math.floor(file / 100)}`);
    if (file % 100 === 0) mkdirSync(directory);
    writeFileSync(join(directory, `f${file}.py`), `# ${file}\n`.padEnd(2048, "x = 1\n"));
  }
  const settings = ["user.name=a", "user.email=a@example.org", "gc.auto=0", "core.compression=0"];
  const git = ["git", ...settings.flatMap((setting) => ["-c", setting])];
  // The last writes the index again, or git would read the newest files at every status.
  for (const words of [["init"], ["add", "."], ["commit", "-qm", "first"], ["status"]])
    run([...git, ...words], { env, cwd: root });
}

/** Milliseconds on the clock, and of CPU in the command and all that it waited for. */
function timed(command, options) {
  const [start, cpu] = [performance.now(), childrenCpu()];
  const { stdout } = run(command, options);
  return { stdout, wall: performance.now() - start, cpu: childrenCpu() - cpu };
}

function childrenCpu() {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ").at(-1).split(" ");
  return (Number(fields[13]) + Number(fields[14])) * 10;
}
