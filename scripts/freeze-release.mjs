// Saves what a release stores and answers under test/released/NAME, for every later build to open.
// Run `npm run build:exe` in the release's checkout, and then here:
//
//   test/clusters/bin/slurm.sh up && eval "$(test/clusters/bin/slurm.sh env)"
//   node scripts/freeze-release.mjs CHECKOUT NAME
import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { flags, gpuBox, jsonKeys, types, values } from "../test/released/surface.mjs";
import { identity, readTree } from "../test/released/trees.mjs";

const [checkout, name] = process.argv.slice(2);
const { SLURM_CONF } = process.env;
if (!name || !SLURM_CONF) throw new Error("usage: freeze-release.mjs CHECKOUT NAME, with SLURM_CONF set");
const root = fs.realpathSync(resolve(checkout));
const [NODE_BUILD, EXECUTABLE] = [join(root, "dist/allot.cjs"), join(root, "dist-exe/allot")];
const out = fileURLToPath(new URL(`../test/released/${name}`, import.meta.url));
// What a release stored never changes, so an existing folder is an error.
fs.mkdirSync(out);
const top = fs.realpathSync(fs.mkdtempSync(join(tmpdir(), "allot-freeze-")));
process.on("exit", () => fs.rmSync(top, { recursive: true, force: true }));

/** A new user, with no variable of the caller's. Their sbatch notes its arguments. */
function user(files = {}, command = NODE_BUILD) {
  const dir = fs.mkdtempSync(join(top, "user-"));
  const [home, cwd, clients] = ["home", "work", "clients"].map((each) => join(dir, each));
  for (const each of [home, cwd, clients]) fs.mkdirSync(each);
  for (const client of ["sbatch", "squeue", "scontrol", "scancel", "sacct"]) {
    const real = execFileSync("sh", ["-c", `command -v ${client}`], { encoding: "utf8" }).trim();
    const text = `#!/bin/sh\nprintf '%s\\n' "$@" >"$0.args"\nexec ${real} "$@"\n`;
    fs.writeFileSync(join(clients, client), text, { mode: 0o755 });
  }
  const write = (file, text) => fs.writeFileSync(join(cwd, file), text);
  for (const [file, text] of Object.entries(files)) write(file, text);
  const box = gpuBox(dir);
  const env = { HOME: home, PATH: `${clients}:${box.PATH}`, ALLOT_LEASE_DIR: join(home, "leases") };
  const call = (words, more = {}, ...rest) => {
    const args = [...words.split(" "), ...rest];
    const done = spawnSync(command, args, { cwd, env: { ...env, ...more }, encoding: "utf8" });
    if (!done.stdout) throw new Error(`allot ${words}: ${done.stderr}`);
    return { args, status: done.status, stdout: done.stdout };
  };
  const answer = (words, more, ...rest) => {
    const { stdout, ...asked } = call(words, more, ...rest);
    return words.includes("--json") ? { ...asked, json: JSON.parse(stdout) } : { ...asked, stdout };
  };
  const places = { HOME: home, CWD: cwd, CLIENTS: clients, MACHINE: box.ALLOT_SYSROOT, SLURM_CONF };
  Object.assign(places, { EXE_DIR: join(root, "dist-exe"), ROOT: root, NODE: process.execPath });
  const hide = (value) => {
    let text = JSON.stringify(value);
    for (const [key, path] of Object.entries(places)) text = text.replaceAll(path, `@${key}@`);
    // A host's or a user's name may be any word, so it is replaced only after its key.
    for (const [key, word] of Object.entries(identity())) {
      const pair = new RegExp(`("${key}\\\\?": ?\\\\?")${word.replace(/\W/g, "\\$&")}(?=\\\\?")`, "g");
      text = text.replace(pair, `$1@${key.toUpperCase()}@`);
    }
    return JSON.parse(text);
  };
  return {
    ...{ cwd, clients, env, write, answer, hide, onBox: { ALLOT_SYSROOT: box.ALLOT_SYSROOT } },
    submit: (words, more, ...rest) => call(`submit ${words}`, more, ...rest).stdout.trim(),
    stored: () => ({ home: readTree(home), cwd: readTree(cwd) }),
  };
}

/** Lists of plain values stay on one line. */
function save(file, value) {
  const text = JSON.stringify(value, null, 1).replace(/\[\n((?: +(?:".*"|\d+),?\n)+) +\]/g, (_, lines) => {
    return `[${lines.trim().replace(/\n +/g, " ")}]`;
  });
  fs.writeFileSync(join(out, file), `${text}\n`);
}

const CSV = { "runs.csv": 'word,code\n"a, b",0\nit\'s,3\nlast,4\n' };
const SAYS = 'echo "$1 $GREETING item=$ALLOT_ITEM threads=$OMP_NUM_THREADS"; [ -e fixed ] || exit $2';
const SWEEP = ["sh", "-c", SAYS, "sh", "{word}", "{code}"];
const SCRIPT = '#!/bin/bash\n#SBATCH --time=10\necho "script $1 $GREETING ${BASH:+bash}"\n';
const GIVEN = "--env GREETING=hello --time 10m";

function records() {
  const me = user({ ...CSV, "job.sh": `${SCRIPT}[ -e fixed ] || exit 5\n` });
  const ranks = 'echo "$RANK of $WORLD_SIZE on $CUDA_VISIBLE_DEVICES"; [ -e fixed ] || [ $RANK = 0 ]';
  const submissions = {
    "a local job": [`--to local --name greet ${GIVEN} --`, {}, "sh", "-c", SAYS, "sh", "one", "0"],
    "a local sweep": [`--to local ${GIVEN} --cpus 1 --each runs.csv --max-running 1 --`, {}, ...SWEEP],
    "a local script": [`--to local ${GIVEN} --file job.sh -- argument`, {}],
    "a local torch job": ["--to local --gpus 2 --framework torch --", me.onBox, "sh", "-c", ranks],
    "a Slurm job": [
      `--to slurm ${GIVEN} --memory 200M --`,
      { SLURM_CONF },
      "sh",
      "-c",
      SAYS,
      "sh",
      "one",
      "0",
    ],
    "a Slurm sweep": [`--to slurm ${GIVEN} --memory 200M --each runs.csv --`, { SLURM_CONF }, ...SWEEP],
  };
  const jobs = Object.entries(submissions).map(([title, submission]) => {
    const id = me.submit(...submission);
    const answers = [`wait --json ${id}`, `status --json ${id}`, `logs ${id}`].map((each) => me.answer(each));
    return { title, id, onBox: submission[1] === me.onBox, answers };
  });
  // A retry runs the record's copies.
  for (const file of ["job.sh", "runs.csv"]) fs.rmSync(join(me.cwd, file));
  const stored = me.stored();
  me.write("fixed", "");
  for (const job of jobs.filter(({ id, answers }) => id.startsWith("local") && answers[0].status !== 0)) {
    const id = me.submit(`--retry-failed ${job.id}`, job.onBox ? me.onBox : {});
    me.answer(`wait --json ${id}`);
    const { json } = me.answer(`status --json ${id}`);
    job.retried = (json.items ?? [json]).map(({ state, name, command, asked, output }) => {
      return { state, name, command, asked, lines: fs.readFileSync(output, "utf8").split("\n").sort() };
    });
  }
  return me.hide({ ...stored, jobs });
}

/** Saved while it is held. It is then released, to learn what the release itself makes of it. */
function queued(title, command, words, ...rest) {
  const me = user({ ...CSV, "job.sh": SCRIPT, "site.toml": 'setup = ["echo set up"]\n' }, command);
  const held = `--to slurm --extra slurm:hold --memory 200M ${GIVEN} ${words} --`;
  const id = me.submit(held, { SLURM_CONF }, ...rest).split(":")[1];
  const sbatch = fs.readFileSync(join(me.clients, "sbatch.args"), "utf8").trimEnd().split("\n");
  const [stored, pending] = [me.stored(), me.answer(`status --json slurm:${id}`).json];
  execFileSync("scontrol", ["release", id]);
  me.answer(`wait --json slurm:${id}`);
  const { json } = me.answer(`status --json slurm:${id}`);
  const ends = (json.items ?? [json]).map(({ id, state, exitCode, command, output }) => {
    return { id, state, exitCode, command, output, text: fs.readFileSync(output, "utf8") };
  });
  const text = JSON.stringify(me.hide({ title, ...stored, sbatch, pending, ends }));
  const anyId = new RegExp(`(slurm[:-]|allot-|"id\\\\":\\\\")${id}(?![\\da-z])`, "g");
  return JSON.parse(text.replace(anyId, "$1@ID@"));
}

async function leases() {
  const me = user();
  const args = ["run", "--gpus", "2", "--cpus", "2", "--", "sh", "-c", "echo held; exec cat"];
  const holder = spawn(NODE_BUILD, args, { cwd: me.cwd, env: { ...me.env, ...me.onBox } });
  await once(holder.stdout, "data");
  me.answer("reserve --json --gpu-ids 3 --time 4h", me.onBox);
  const frozen = me.hide({ ...me.stored(), shown: me.answer("leases --json", me.onBox).json });
  // These depend on who looks, and when.
  for (const lease of frozen.shown.leases)
    Object.assign(lease, { uid: null, ageSeconds: null, timeLeftSeconds: null });
  holder.stdin.end();
  await once(holder, "exit");
  return frozen;
}

function snapshot() {
  const me = user();
  const slurm = {
    SLURM_JOB_ID: "81",
    SLURM_JOB_NODELIST: "gpu[1-2]",
    SLURMD_NODENAME: "gpu1",
    SLURM_NODEID: "0",
  };
  Object.assign(slurm, {
    SLURM_JOB_NUM_NODES: "2",
    SLURM_JOB_CPUS_PER_NODE: "4(x2)",
    SLURM_CPUS_ON_NODE: "4",
  });
  Object.assign(slurm, { SLURM_MEM_PER_NODE: "8192", SLURM_JOB_GPUS: "1,2", CUDA_VISIBLE_DEVICES: "1,2" });
  me.answer("snapshot --json saved", { ...me.onBox, ...slurm, SLURM_CONF });
  const env = { ALLOT_SYSROOT: join(me.cwd, "saved") };
  const answers = ["job --json", "node --json"].map((words) => me.answer(words, env));
  return me.hide({ ...me.stored(), env, answers });
}

/** The profile is the user's to write. The request files are the release's own rewriting of two, since some keys exclude others. */
function settings() {
  const given = (file) => fs.readFileSync(new URL(`../test/released/given/${file}`, import.meta.url), "utf8");
  const me = user({ "profile.toml": given("profile.toml") });
  const asked = [];
  for (const request of ["one-node", "many-nodes"]) {
    me.write("given.json", given(`${request}.json`));
    for (const format of ["toml", "yaml", "json"]) {
      me.write(`${request}.${format}`, me.answer(`request --file given.json --format ${format}`).stdout);
      asked.push(`--to slurm --file ${request}.${format}`);
    }
  }
  me.write("job.lsf", '#BSUB -n 2\n#BSUB -R "span[hosts=1] rusage[mem=4]"\n#BSUB -gpu num=1\ntrue\n');
  fs.rmSync(join(me.cwd, "given.json"));
  const gpus = "--profile profile.toml --gpus-per-node 2 --gpu-type a100";
  asked.push(`${gpus} --cpus 2 -- true`, "--profile profile.toml --nodes 2 --cpus-per-task 2 -- true");
  for (const to of ["slurm", "pbs", "kubernetes"]) asked.push(`--to ${to} ${gpus} -- true`);
  asked.push("--to slurm --profile profile.toml --file job.lsf");
  const answers = asked.map((words) => me.answer(`request --json ${words}`));
  // Their wording is no promise.
  for (const { json } of answers) delete json.notes;
  return me.hide({ ...me.stored(), env: {}, answers });
}

save("settings.json", settings());
save("snapshot.json", snapshot());
save("leases.json", await leases());
const keys = await jsonKeys(NODE_BUILD, fs.mkdtempSync(join(top, "keys-")));
const surface = new Set([...(await flags(NODE_BUILD)), ...values(root), ...types(root), ...keys]);
fs.writeFileSync(join(out, "surface.json"), `${JSON.stringify([...surface].sort(), null, 1)}\n`);
save("records.json", records());
const RANK = 'echo "$GREETING $RANK of $WORLD_SIZE threads=$OMP_NUM_THREADS"';
const TORCH = "--cpus 1 --framework torch --threads native --profile site.toml";
save("queued.json", [
  queued("a job", NODE_BUILD, TORCH, "sh", "-c", RANK),
  queued("a script", NODE_BUILD, "--file job.sh", "argument"),
  queued("a sweep", NODE_BUILD, "--cpus 1 --each runs.csv", ...SWEEP),
  queued("a sweep from the executable", EXECUTABLE, "--cpus 1 --each runs.csv", ...SWEEP),
]);
