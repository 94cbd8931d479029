// What the rule of --learn wastes and retries on other people's traces, which the caller brings.
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { buildSync } from "esbuild";
import { bundleOptions } from "../../scripts/bundle.mjs";
import { ROOT, scratch } from "../measure.mjs";
import { readSteps, replay } from "../replay-sizing.mjs";

const GUARDS = [
  { file: "sizey.csv", gbHours: 10_000, percent: 1.5 },
  { file: "ksegments.csv", gbHours: 1400, percent: 0.3 },
];
const AS_ASKED = { learnedMemory: () => undefined };

/** The library does not export the rule, so it is built from its source. */
function loadRule() {
  const outfile = join(scratch(), "rule.cjs");
  buildSync({ ...bundleOptions, entryPoints: [join(ROOT, "src/submit/sizing/rule.ts")], outfile });
  return createRequire(import.meta.url)(outfile);
}

export default function sizing({ directory }) {
  if (!directory) {
    return [{ work: "skipped", measured: "it needs traces: npm run bench -- sizing DIR", holds: null }];
  }
  const missing = GUARDS.find(({ file }) => !existsSync(join(directory, file)));
  if (missing) {
    console.error(`there is no ${missing.file} in ${directory}`);
    process.exit(2);
  }
  const rule = loadRule();
  return GUARDS.flatMap(({ file, gbHours, percent }) => {
    const steps = [...readSteps(join(directory, file)).values()];
    const learned = replay(steps, rule);
    const retried = (100 * learned.retried) / learned.tasks;
    return [
      {
        work: `${file}, wasted by the users' own requests`,
        measured: `${replay(steps, AS_ASKED).gbHours.toFixed(1)} GB-hours`,
        holds: null,
      },
      {
        work: `${file}, wasted by the rule`,
        measured: `${learned.gbHours.toFixed(1)} GB-hours`,
        guard: `≤ ${gbHours}`,
        holds: learned.gbHours <= gbHours,
      },
      {
        work: `${file}, retried`,
        measured: `${retried.toFixed(3)}%, ${learned.retried} of ${learned.tasks} tasks`,
        guard: `≤ ${percent}%`,
        holds: retried <= percent,
      },
    ];
  });
}
