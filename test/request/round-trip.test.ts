import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { formatRequestFile } from "../../src/request/file.js";
import { Resources } from "../../src/request/resources.js";
import { fullShapeOf, shapeOf } from "../../src/request/shape.js";
import { hostileLine, hostileWord, requests } from "./arbitrary.js";
import { findings, read, unlessUnsupported, write } from "./support.js";

const MiB = 1024 ** 2;
const DIALECTS = [
  ["slurm", {}],
  ["slurm", { gpuOption: "gpus-per-node" }],
  ["gridengine", {}],
  [
    "gridengine",
    {
      gpuComplex: "ngpu",
      gpuPerSlot: false,
      memoryComplex: "mem_free",
      memoryPerSlot: false,
      multiNodePe: "mpi{slots}",
    },
  ],
  ["pbs", {}],
  ["pbs", { dialect: "torque" }],
  ["lsf", {}],
  ["lsf", { memoryPerTask: true, gpusPerTask: true, memoryUnit: "GB" }],
  ["htcondor", {}],
  ["kubernetes", { gpuResource: "amd.com/gpu" }],
];

describe.each(DIALECTS)("%s %j", (to, dialect) => {
  const changes = to === "htcondor" ? {} : { [to]: dialect };

  test("rendering and parsing back keeps the shape, and check finds nothing", () => {
    let rendered = 0;
    fc.assert(
      fc.property(requests(), (fields) => {
        const partition = to === "htcondor" || to === "kubernetes" ? null : "gpu";
        const request = { ...fields, partition, image: "x" };
        const script = unlessUnsupported(() => write(request, to, { command: ["true"] }, changes));
        // Only Grid Engine refuses any of these, for GPUs that it cannot count.
        if (!script) return void expect([to, fields.gpusPerNode > 0]).toEqual(["gridengine", true]);
        rendered++;
        const back = read(script.output, changes);
        const [{ memoryBytesPerNode: memory, timeSeconds: time, ...counts }, got] = [
          fullShapeOf(request),
          fullShapeOf(back.request),
        ];
        expect(back.scheduler).toBe(to);
        expect(got).toMatchObject(counts);
        // A scheduler's units may be coarser. Then it is rounded up, by less than one of them, with a note.
        for (const [asked, given, unit] of [
          [memory, got.memoryBytesPerNode, MiB * counts.cpusPerNode],
          [time, got.timeSeconds, 60],
        ]) {
          if (given === asked) continue;
          expect(given - asked).toBeGreaterThan(0);
          expect(given - asked).toBeLessThan(unit);
          expect(script.notes.join()).toContain("rounded up");
        }
        expect(findings(script.output)).toEqual([]);
      }),
    );
    expect(rendered).toBeGreaterThan(70);
  });

  test("text in a name, a value or a command changes no count", () => {
    const base = { nodes: 1, cpusPerTask: 2, image: "x" };
    const extra = {
      slurm: "comment",
      gridengine: "o",
      pbs: "o",
      lsf: "Jd",
      htcondor: "description",
      kubernetes: "annotation.a",
    }[to];
    const field = fc.constantFrom("name", "account", "partition", "qos", "constraint", "gpuType", "extra");
    fc.assert(
      fc.property(field, hostileLine, hostileWord, (key, text, word) => {
        const more = key === "extra" ? { extraArgs: { [extra]: text } } : { [key]: text };
        const script = unlessUnsupported(() =>
          write({ ...base, gpus: 2, ...more }, to, { command: ["echo", word] }, changes),
        );
        if (!script) return;
        const back = read(script.output, changes).request;
        expect(shapeOf(back)).toMatchObject({ nodes: 1, tasks: 1, cpusPerTask: 2, gpusPerNode: 2 });
        if (to === "slurm") expect(key === "extra" ? back.extraArgs.slurm.comment : back[key]).toBe(text);
      }),
    );
  });
});

test.each(["slurm", "gridengine", "pbs", "lsf", "flux", "local", "htcondor", "kubernetes"])(
  "a real shell gives the command its words unchanged, from what is written for %s",
  (to) => {
    fc.assert(
      fc.property(fc.array(hostileWord, { minLength: 1, maxLength: 8 }), (words) => {
        const { output } = write({ image: "x" }, to, { command: ["printf", "%s\\0", ...words] });
        const script = to === "htcondor" || to === "kubernetes" ? read(output).body : output;
        const printed = execFileSync("sh", ["-c", script], {
          env: { PATH: process.env.PATH, PBS_O_WORKDIR: "/" },
          encoding: "utf8",
        });
        expect(printed.split("\0").slice(0, -1)).toEqual(words);
        const commands = script.slice(script.indexOf("printf"));
        if (script === output) expect(commands).not.toMatch(/^\s*#(SBATCH|\$|PBS|BSUB)|^\W*flux:|\r\n/m);
      }),
      { numRuns: 25 },
    );
  },
);

test("a manifest's text is text to a YAML 1.1 reader", () => {
  const command = ["on", "No", "1:30", "007", "1e3", "null", "~", "", " a", "a\n", "y"];
  const { output } = write({ image: "x" }, "kubernetes", { command });
  expect(parse(output, { version: "1.1" }).spec.template.spec.containers[0].command).toEqual(command);
});

test.each(["toml", "yaml", "json"])("a request file in %s is read back whole", (format) => {
  fc.assert(
    fc.property(requests(), hostileLine, (fields, name) => {
      const request = Resources.from({
        ...fields,
        name,
        account: "007",
        extraArgs: { a: true, slurm: { b: ["1", "x"] } },
      });
      expect(read(formatRequestFile(request, format)).request).toStrictEqual(request);
    }),
    { numRuns: 50 },
  );
});
