// The installed wheel, beside what Python's users have for the same work. Slurm is started if it is not up.
import { mkdtempSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { median, ROOT, race, run, scratch } from "../measure.mjs";
import { atLeast, atMost, onSlurm } from "../peers.mjs";

const CALLS = 200;
const ROUNDS = 3;

const allotMap = (options) => `
import allot
with allot.Executor(to="slurm", memory="200M", time="10m"${options}) as pool:
    results = list(pool.map(lambda x: x + 1, range(${CALLS})))`;
const MAPS = {
  plain: allotMap(""),
  workers: allotMap(", workers=4"),
  submitit: `
import submitit
pool = submitit.AutoExecutor(folder="logs", cluster="slurm")
pool.update_parameters(slurm_mem="200M", timeout_min=10)
results = [job.result() for job in pool.map_array(lambda x: x + 1, range(${CALLS}))]`,
};

export default function python() {
  const venv = installed();
  const interpreter = join(venv, "bin/python");
  const starts = race(
    {
      allot: [interpreter, "-c", "import allot; allot.job()"],
      joblib: [interpreter, "-c", "import joblib; joblib.cpu_count()"],
    },
    31,
  );
  const maps = onSlurm("slurm", (env) => timeMaps(interpreter, env));
  return [
    atMost("import allot; allot.job(), over joblib.cpu_count()", starts.allot, starts.joblib, 1),
    atMost(`${CALLS} calls on Slurm, over submitit's map_array`, maps.plain, maps.submitit, 1),
    atLeast("the same with workers=4", maps.workers, maps.submitit, 5),
  ];
}

/** A new environment with the wheel, which also sees the peers. joblib is quicker there, for want of NumPy. */
function installed() {
  const tools = run([`${ROOT}test/clusters/bin/tools.sh`, "python"], { env: process.env }).stdout.trim();
  const venv = join(scratch(), "env");
  run([`${tools}/bin/python`, "-m", "venv", "--without-pip", "--system-site-packages", venv]);
  const wheel = join(ROOT, "dist-wheel", readdirSync(join(ROOT, "dist-wheel"))[0]);
  run([join(venv, "bin/python"), "-m", "pip", "install", "--no-index", wheel]);
  return venv;
}

/** The median milliseconds of each program, from its start to its exit. They take turns. */
function timeMaps(interpreter, env) {
  const times = Object.fromEntries(Object.keys(MAPS).map((name) => [name, []]));
  const root = scratch();
  for (let round = 0; round < ROUNDS; round++) {
    for (const [name, program] of Object.entries(MAPS)) {
      const cwd = mkdtempSync(join(root, name));
      writeFileSync(join(cwd, "map.py"), `${program}\nassert results == list(range(1, ${CALLS + 1}))\n`);
      const start = performance.now();
      run([interpreter, "map.py"], { cwd, env: { ...env, XDG_STATE_HOME: cwd } });
      times[name].push(performance.now() - start);
    }
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, median(values)]));
}
