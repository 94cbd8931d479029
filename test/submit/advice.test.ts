import { expect, test } from "vitest";
import { plan } from "../../src/plan/plan.js";
import { Resources } from "../../src/request/resources.js";
import { fullShapeOf } from "../../src/request/shape.js";
import { camelCase } from "../../src/request/values.js";
import { adviceFor } from "../../src/submit/follow/advice.js";
import { GiB, MiB } from "../../src/units/memory.js";

const HOUR = 3600;
const BUSY = { uuid: null, memoryBytes: 20 * GiB, utilization: 0.8 };
const IDLE = { uuid: null, memoryBytes: 0, utilization: 0 };
const OOM = { state: "out-of-memory" };
const SMALL = { memoryBytes: 2 * GiB };
const ONE_CPU = { cpuSeconds: 1.02 * HOUR };
const many = (amount, outcome) => Array(amount).fill(outcome);
const after = (first, last) => ({
  ...last,
  earlier: [{ state: "timeout", warned: true, seconds: HOUR, ...first }],
});

/** A title, the request, the outcome or a sweep's outcomes, the advice, and what else is known of the job. */
// biome-ignore format: a case to a line
const CASES = [
  ["memory far above use", { memory: "32G" }, SMALL, ["2 GiB of 32 GiB was used; ask for --memory 3G"]],
  ["memory by the CPU", { cpus: 4, memoryPerCpu: "8G" }, SMALL, ["2 GiB of 32 GiB was used; ask for --memory-per-cpu 800M"]],
  ["memory that is half used", { memory: "4G" }, SMALL, []],
  ["a trivial saving of memory", { memory: "1G" }, { memoryBytes: 10 * MiB }, []],
  ["a lower bound", { cpus: 8, memory: "32G" }, { ...SMALL, ...ONE_CPU, lowerBound: true }, []],
  ["no figures", { cpus: 8, memory: "32G", gpus: 2 }, {}, []],
  ["a failed run", { memory: "32G", time: "1d" }, { ...SMALL, state: "failed" }, []],
  ["a short run", { memory: "32G", time: "1d" }, { ...SMALL, seconds: 59 }, []],
  ["a warned run", { memory: "32G", time: "1d" }, { ...SMALL, warned: true }, []],
  ["whole nodes", { cpus: 8, memory: "32G", exclusive: true }, { ...SMALL, ...ONE_CPU }, []],

  ["time far above use", { time: "1d" }, {}, ["1h of 1d was used; ask for --time 2h"]],
  ["time for the warning too", { time: "1d", signal: "USR1@30m" }, {}, ["1h of 1d was used; ask for --time 3h"]],
  ["a trivial saving of time", { time: "20m" }, { seconds: 60 }, []],
  ["out of time", { time: "2h", memory: "32G" }, { ...SMALL, state: "timeout" }, ["it ran out of time; ask for more, such as --time 4h"]],
  ["out of the site's usual time", {}, { state: "timeout" }, ["it ran out of time; ask for more, such as --time 2h"]],
  ["out of memory", { memory: "4G" }, { ...OOM, ...SMALL }, ["it ran out of memory; ask for more, such as --memory 8G"]],
  ["out of memory by the CPU", { cpus: 2, memoryPerCpu: "2G" }, OOM, ["it ran out of memory; ask for more, such as --memory-per-cpu 4G"]],
  ["out of the site's usual memory", {}, OOM, ["it ran out of memory; ask for more with --memory"]],
  ["out of the machine's memory", { memory: "4G" }, OOM, [], { isLocal: true }],
  ["a sweep out of the machine's memory", {}, [OOM, {}], ["1 item ran out of memory; run fewer at once with --max-running"], { isLocal: true }],

  ["idle CPUs", { cpus: 8 }, ONE_CPU, ["1 of 8 CPUs were busy; ask for --cpus 1"]],
  ["idle CPUs in each task", { tasks: 4, cpusPerTask: 8 }, { cpuSeconds: 7 * HOUR }, ["7 of 32 CPUs were busy; ask for --cpus-per-task 2"]],
  ["idle CPUs on each node", { nodes: 2, cpusPerNode: 8 }, { cpuSeconds: 4 * HOUR }, ["2 of 8 CPUs on a node were busy; ask for --cpus-per-node 2"]],
  ["one busy node", { nodes: 4, cpusPerNode: 8 }, { cpuSeconds: 8 * HOUR, busyThreads: 8 }, []],
  ["idle tasks of one CPU", { tasks: 8 }, ONE_CPU, []],
  ["one idle CPU", { cpus: 2 }, ONE_CPU, []],
  ["a split that needs its CPUs", { cpus: 8 }, ONE_CPU, [], { run: { threads: "2x4" } }],
  ["fewer CPUs keep their memory", { cpus: 8, memoryPerCpu: "1G" }, { ...ONE_CPU, memoryBytes: 7 * GiB }, ["1 of 8 CPUs were busy; ask for --cpus 1 --memory-per-cpu 8G"]],
  ["fewer CPUs keep the site's memory", { cpus: 8 }, { ...ONE_CPU, ...SMALL }, ["1 of 8 CPUs were busy; ask for --cpus 1 --memory 3G"]],
  ["fewer CPUs and less memory", { cpus: 8, memoryPerCpu: "4G" }, { ...ONE_CPU, ...SMALL }, ["1 of 8 CPUs were busy, and 2 GiB of 32 GiB was used; ask for --cpus 1 --memory-per-cpu 3G"]],

  ["joblib", { cpus: 8 }, { busyThreads: 61 }, ["61 threads were busy on 8 CPUs; if it starts workers of its own, as joblib does, add --threads language"]],
  ["joblib in a script", { cpus: 8 }, { busyThreads: 61 }, [expect.stringMatching(/start it with allot run --threads language$/)], { isScript: true }],
  ["joblib, not pinned", { cpus: 4 }, { busyThreads: 250 }, [expect.stringMatching(/--threads language, and start at most 4 workers$/)]],
  ["joblib, not told its CPUs", {}, { busyThreads: 64 }, [expect.stringMatching(/1 worker .*LOKY_MAX_CPU_COUNT=1/)], { isScript: true }],
  ["workers of one thread", { cpus: 4 }, { busyThreads: 64 }, ["64 threads were busy on 4 CPUs; ask for more CPUs, or start at most 4 workers"], { run: { threads: "language" } }],
  ["a few threads too many", { cpus: 8 }, { busyThreads: 12 }, []],
  ["a pipe of two commands", {}, { busyThreads: 2 }, []],

  ["idle cards", { gpus: 4 }, { gpus: [BUSY, ...many(3, IDLE)] }, ["1 of 4 GPUs was used; ask for --gpus 1, or start a task on each with --framework torch"]],
  ["idle cards and few CPUs", { gpus: 4, cpus: 2 }, { gpus: [BUSY, ...many(3, IDLE)] }, ["1 of 4 GPUs was used; ask for --gpus 1"]],
  ["idle cards under a framework", { gpus: 2 }, { gpus: [BUSY, IDLE] }, ["1 of 2 GPUs was used; ask for --gpus 1"], { run: { framework: "jax" } }],
  ["idle cards of counted tasks", { gpus: 2, tasks: 2 }, { gpus: [BUSY, IDLE] }, ["1 of 2 GPUs was used; check that each task uses its own, or ask for --gpus 1 and as many tasks"]],
  ["idle cards on each node", { nodes: 2, gpusPerNode: 2 }, { gpus: [BUSY, IDLE, BUSY, IDLE] }, [expect.stringContaining("2 of 4 GPUs were used; ask for --gpus-per-node 1")]],
  ["no card used", { gpus: 1 }, { gpus: [IDLE] }, ["its GPU was not used; check that the program can use one, or ask for --gpus 0"]],
  ["a card that only holds data", { gpus: 2 }, { gpus: [BUSY, { ...BUSY, utilization: 0 }] }, []],
  ["a card that does not tell", { gpus: 2 }, { gpus: [BUSY, { ...IDLE, utilization: null }] }, []],
  ["a card that was not seen", { gpus: 3 }, { gpus: [BUSY, IDLE] }, []],

  ["a resumed job, by its largest attempt", { memory: "32G", time: "1d" }, after({ memoryBytes: 6 * GiB }, { ...SMALL, seconds: 5 }), ["6 GiB of 32 GiB was used; ask for --memory 9G"]],
  ["a resumed job's idle card", { gpus: 2, cpus: 1 }, after({ gpus: [BUSY, IDLE] }, { gpus: [IDLE, BUSY] }), ["1 of 2 GPUs was used; ask for --gpus 1"]],
  ["a resumed job's idle CPUs", { cpus: 8, memory: "1G" }, after({ cpuSeconds: 2 * HOUR }, ONE_CPU), ["at most 2 of 8 CPUs were busy; ask for --cpus 2"]],
  ["a card that only an earlier attempt used", { gpus: 2 }, after({ gpus: [BUSY, BUSY] }, { gpus: [BUSY, IDLE] }), []],
  ["an attempt with a lower bound", { memory: "32G" }, after({ ...SMALL, lowerBound: true }, SMALL), []],
  ["an attempt that was lost", { memory: "32G" }, after({ ...SMALL, state: "lost" }, SMALL), []],
  ["an attempt that ran out of memory", { memory: "32G" }, after({ ...SMALL, ...OOM }, SMALL), []],

  ["a sweep's largest item", { memory: "32G" }, [SMALL, { memoryBytes: 6 * GiB, seconds: 5 }], ["at most 6 GiB of 32 GiB was used; ask for --memory 9G"]],
  ["a sweep with a rare failure", { memory: "32G" }, [...many(9, SMALL), { state: "failed" }], ["at most 2 GiB of 32 GiB was used; ask for --memory 3G"]],
  ["a sweep with many failures", { memory: "32G" }, [SMALL, { state: "failed" }], []],
  ["a sweep with an unmeasured item", { memory: "32G" }, [SMALL, {}], []],
  ["a sweep with one item out of memory", { memory: "32G" }, [...many(99, SMALL), OOM], ["1 item ran out of memory; ask for more, such as --memory 64G"]],
];

test.each(CASES)("%s", (_title, request, ends, expected, known = {}) => {
  const outcomes = [ends].flat().map((end) => ({ state: "completed", seconds: HOUR, ...end }));
  const work = { request, shape: fullShapeOf(request), run: {}, isScript: false, isLocal: false, ...known };
  const advice = adviceFor({ ...work, outcomes });
  expect(advice).toEqual(expected);

  // Each flag that it names can be given beside the job's others.
  for (const [, flag, value] of advice.join("\n").matchAll(/--(?!env|threads)([a-z-]+) (\d\w*|torch)/g)) {
    const run = flag === "framework" ? { framework: value } : work.run;
    const changed = new Resources(flag === "framework" ? request : { ...request, [camelCase(flag)]: value });
    expect(plan({ ...run, request: changed, command: ["true"], env: {} }).nodes).not.toEqual([]);
  }
});
