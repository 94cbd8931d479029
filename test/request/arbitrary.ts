import fc from "fast-check";
import { conflictIn } from "../../src/request/conflicts.js";
import { readFields } from "../../src/request/fields.js";

const upTo = (max) => fc.integer({ min: 1, max });
const some = (fields) => fc.record(fields, { requiredKeys: [] });

/** Valid requests, with counts in every combination that is allowed. */
export function requests({ nodes = 6, onNode = 4, cpus = 6, gpus = 4, gibibytes = 64 } = {}) {
  const counts = some({
    nodes: upTo(nodes),
    tasks: upTo(nodes * onNode),
    tasksPerNode: upTo(onNode),
    cpus: upTo(cpus),
    cpusPerTask: upTo(cpus),
    cpusPerNode: upTo(cpus * onNode),
  }).filter((fields) => !conflictIn(fields));
  const rest = some({
    gpusPerNode: fc.integer({ min: 0, max: gpus }),
    time: fc.oneof(
      upTo(3000).map((n) => `${n}m`),
      upTo(100_000).map((n) => `${n}s`),
    ),
    name: fc.constantFrom("train", "run-2", "my job"),
    requeue: fc.boolean(),
  });
  const memory = fc.oneof(
    fc.constant({}),
    upTo(gibibytes).map((n) => ({ memory: `${n}G` })),
    upTo(gibibytes * 10).map((n) => ({ memory: `${n / 10}GB` })),
    upTo(500).map((n) => ({ memoryPerCpu: `${n}M` })),
  );
  return fc.tuple(counts, rest, memory).map((parts) => readFields(Object.assign({}, ...parts)));
}

/** One line of text that would do harm if it were not kept as text. */
export const HOSTILE = [
  '"',
  "'",
  "#",
  "$",
  "\\",
  " ",
  "`",
  ";",
  ",",
  "=",
  "-",
  "a",
  "é",
  "$(id)",
  "$$",
  "$HOME",
  " --nodes=9 ",
  " -l gpu=9 ",
  '"""',
  "“",
  "–",
];

export const hostileLine = fc
  .array(fc.constantFrom(...HOSTILE), { minLength: 1, maxLength: 6 })
  .map((parts) => `x${parts.join("")}x`);

export const hostileWord = fc
  .array(
    fc.constantFrom(
      ...HOSTILE,
      "\n",
      "\r\n",
      "\t",
      "\n#SBATCH --nodes=9\n",
      "\n#$ -pe smp 9\n",
      "\n#PBS -l select=9\n",
      "\n#BSUB -n 9\n",
      "\n# flux: -N9\n",
      "\nqueue 9\n",
      "\n---\n",
      "%s",
      "\\0101",
      "\u2028",
    ),
    { maxLength: 6 },
  )
  .map((parts) => parts.join(""));
