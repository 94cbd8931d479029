// A script that goes to its own scheduler.
import { readFileSync } from "node:fs";
import fc from "fast-check";
import { expect, test } from "vitest";
import { shapeOf } from "../../src/request/shape.js";
import { parseScript } from "../../src/schedulers/parse.js";
import { render } from "../../src/schedulers/render.js";
import { convert, findings, read, unlessUnsupported, write } from "./support.js";

const casesIn = (name) => JSON.parse(readFileSync(new URL(`../cases/${name}.json`, import.meta.url), "utf8"));
const script = (...lines) => `#!/bin/bash\n${lines.join("\n")}\n./run\n`;
const home = (text, options?) => convert(text, read(text).scheduler, options);
const faultless = [...casesIn("scripts"), ...casesIn("conversions")]
  .map(({ script: text }) => text)
  .filter((text) => findings(text).length === 0 && read(text).scheduler);

test("comes back as it was typed", () => {
  expect(faultless.length).toBeGreaterThan(30);
  for (const text of faultless) expect(home(text).output).toBe(text.replaceAll("\r", ""));
});

test.each([
  [
    ["#SBATCH -N1 -t 5 # short", "#SBATCH --gpus-per-task=1 -n2"],
    { time: "1h" },
    ["#SBATCH --nodes=1", "#SBATCH --gpus-per-task=1 -n2", "#SBATCH --time=01:00:00"],
  ],
  [
    ["#SBATCH --mem-per-cpu=1G", "# why", "#SBATCH -c2"],
    { memory: "8G" },
    ["# why", "#SBATCH -c2", "#SBATCH --mem=8G"],
  ],
  [
    ["#PBS -l nodes=2:ppn=4,walltime=60"],
    { time: "1h" },
    ["#PBS -l nodes=2:ppn=4", "#PBS -l walltime=01:00:00"],
  ],
  [
    ["#$ -pe smp 2-4", "#$ -l rmem=1G,arch=x"],
    { memoryPerCpu: "2G" },
    ["#$ -pe smp 2-4", "#$ -l arch=x", "#$ -l rmem=2G"],
  ],
  [["#BSUB -nnodes 3", "#BSUB -q a"], { partition: "b" }, ["#BSUB -nnodes 3", "#BSUB -q b"]],
  [["#flux: -N2", "#flux: -t5m"], { time: "1h" }, ["#flux: -N2", "# flux: --time-limit=1h"]],
  [
    ["#SBATCH –gpus-per-node=2 --mem=1.5G", "#SBATCH --workdir /a"],
    {},
    ["#SBATCH --gpus-per-node=2", "#SBATCH --mem=1536M", "#SBATCH --chdir=/a"],
  ],
  [["#$ -N 3d -l h_vmem=2GB"], {}, ["#$ -N _3d", "#$ -l h_vmem=2G"]],
])("%j under %j changes only where it must", (lines, changes, expected) =>
  expect(home(script(...lines), { changes }).output).toBe(script(...expected)),
);

test("the library needs only the request and the body that it read", () => {
  const text = script("#SBATCH -n2 --gpus-per-task=1");
  const { request, body, scheduler } = parseScript(text, { env: {}, cwd: "/" });
  expect(render(request, { to: "slurm", body, from: scheduler, env: {}, cwd: "/" }).output).toBe(text);
});

test("a submit file gets a change above its queue", () => {
  const text = "executable = a\nrequest_memory = 1GB\nqueue x in (a, b)\n";
  expect(home(text, { changes: { memory: "2G" } }).output).toBe(
    text.replace("queue", "request_memory = 2GB\nqueue"),
  );
});

test("its arguments are its own options, and a command goes under its own header", () => {
  const text = script("#SBATCH -N1 --gpus-per-node 2", "#SBATCH --mail-type=BEGIN --mail-type=END");
  expect(home(text, { format: "args" }).output).toBe(
    "--nodes=1 --gpus-per-node=2 --mail-type=BEGIN --mail-type=END\n",
  );
  const { request, original } = read(text);
  expect(write(request, "slurm", { original, command: ["true"] }).output).toBe(
    text.replace("bash", "sh").replace("./run", "\nexec true"),
  );
});

test("whatever the flags change, the script asks for what the request does", () => {
  const amount = fc.constantFrom(1, 2, 4);
  const flags = fc.record(
    {
      nodes: amount,
      tasksPerNode: amount,
      cpusPerTask: amount,
      gpusPerNode: amount,
      memory: fc.constant("64G"),
      time: fc.constant("3h"),
    },
    { requiredKeys: [] },
  );
  const scripts = faultless.filter((text) => !/flux:/.test(text));
  fc.assert(
    fc.property(fc.constantFrom(...scripts), flags, (text, changes) => {
      const written = unlessUnsupported(() => home(text, { changes }));
      // Only Grid Engine refuses any of these, for GPUs that it cannot count.
      if (!written) return void expect(read(text).scheduler).toBe("gridengine");
      const { output, request, scheduler } = written;
      const anew = write(request, scheduler, { body: read(text).body }).output;
      const { memoryBytesPerNode, timeSeconds, ...counts } = shapeOf(read(output).request);
      expect(shapeOf(read(anew).request), output).toMatchObject(counts);
      if (changes.memory) expect(memoryBytesPerNode / 1024 ** 3, output).toBeCloseTo(64, 1);
      if (changes.time) expect(timeSeconds, output).toBe(3 * 3600);
    }),
    { numRuns: 150 },
  );
});
