// What allot costs at each start, beside the programs that people use for the same work.
import { ALLOT, ENV, EXECUTABLE, median, ROOT, race, run } from "../measure.mjs";
import { atLeast, atMost, toolsEnv, within } from "../peers.mjs";

const PEAK =
  "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], stdout=s.DEVNULL); print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)";
const FIRST_CALL = `const { getJob } = require(${JSON.stringify(`${ROOT}dist/index.cjs`)});
const start = process.hrtime.bigint(); getJob(); const end = process.hrtime.bigint(); console.log(Number(end - start) / 1e6)`;

export default function start() {
  const env = toolsEnv();
  const [bare, onNode, executable] = [
    ["node", "-e", "0"],
    [ALLOT, "job", "--json"],
    [EXECUTABLE, "job", "--json"],
  ];
  const quick = race({ bare, onNode, executable }, 101);
  const python = ["python", "-c", "import joblib; print(joblib.cpu_count())"];
  const slow = race({ executable, python, r: ["Rscript", "-e", "parallelly::availableCores()"] }, 15, {
    env,
  });
  const repeated = (times, command, options) =>
    median(Array.from({ length: times }, () => Number(run(command, options).stdout)));
  const peak = (command) => repeated(5, ["python", "-c", PEAK, ...command], { env }) / 1024;
  return [
    atMost("job --json on Node, over node -e 0", quick.onNode, quick.bare, 1.2),
    atMost("job --json as the executable, over node -e 0", quick.executable, quick.bare, 0.45),
    atLeast("the same, against joblib.cpu_count()", slow.executable, slow.python, 10),
    atLeast("the same, against parallelly::availableCores()", slow.executable, slow.r, 10),
    within("job --json on Node, peak memory above node -e 0", peak(onNode) - peak(bare), 10, "MB"),
    within("a first getJob()", repeated(31, ["node", "-e", FIRST_CALL], { env: ENV }), 3, "ms"),
  ];
}
