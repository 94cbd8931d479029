import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { Resources, resolveRequest } from "../../src/request/resources.js";
import { fullShapeOf, shapeOf } from "../../src/request/shape.js";
import { requests } from "./arbitrary.js";

const GiB = 1024 ** 3;
const refusal = (make) => {
  try {
    make();
  } catch (error) {
    expect(error.code).toBe("bad-input");
    return `${error.message}; ${error.hint}`;
  }
  return "accepted";
};

describe("checks", () => {
  test.each([
    [{ cpus: 0 }, /cpus cannot be 0.*1 or more/],
    [{ nodes: 1.5 }, /nodes cannot be 1.5/],
    [{ gpus: -1 }, /0 or more/],
    [{ tasks: Number.NaN }, /tasks cannot be NaN/],
    [{ cpus: true }, /cpus cannot be true/],
    [{ cpus: 4, nodes: 1 }, /cpusPerTask, or cpusPerNode/],
    [{ cpus: 4, tasks: 2 }, /cpusPerTask/],
    [{ gpus: 2, nodes: 2 }, /gpusPerNode/],
    [{ gpus: 2, tasks: 4, tasksPerNode: 2 }, /gpusPerNode/],
    [{ gpus: 1, gpusPerNode: 2 }, /contradicts/],
    [{ cpusPerNode: 4 }, /needs nodes/],
    [{ nodes: 2, tasks: 5, tasksPerNode: 2 }, /is not nodes 2 times/],
    [{ nodes: 3, tasks: 2 }, /too few/],
    [{ nodes: 2, tasksPerNode: 2, cpusPerTask: 4, cpusPerNode: 16 }, /contradicts/],
    [{ nodes: 1, tasks: 8, cpusPerNode: 4 }, /contradicts/],
    [{ nodes: 2 ** 20, cpusPerNode: 2 ** 20 }, /multiply/],
    [{ memory: "1G", memoryPerCpu: "1G" }, /keep one/],
    [{ memory: 16 }, /no unit/],
    [{ memory: "0G" }, /more than zero/],
    [{ time: "90" }, /no unit/],
    [{ signal: "KILL@1m" }, /USR1@2m/],
    [{ signal: "USR1@60" }, /no unit/],
    [{ name: "a\n#SBATCH -N9" }, /line break/],
    [{ extraArgs: { comment: "a\nb" } }, /line break/],
    [{ extraArgs: { "a b": 1 } }, /not the name of an option/],
    [{ extraArgs: { slrum: { a: 1 } } }, /did you mean slurm/],
    [JSON.parse('{"extraArgs": {"__proto__": 1}}'), /not the name of an option/],
    [{ parallelizationMode: "both" }, /internal or external/],
    [{ memroy: "1G" }, /did you mean memory\? the keys are cpus, nodes/],
    [{ cpusPerTask: 1, cpus_per_task: 2 }, /twice/],
    [[], /cannot be a list/],
    [null, /cannot be null/],
  ])("refuses %j", (input, message) => expect(refusal(() => Resources.from(input))).toMatch(message));

  test.each([
    [{}, { nodes: 1, tasks: 1, cpusPerTask: 1, gpusPerNode: 0, memoryBytesPerNode: null, timeSeconds: null }],
    [
      { nodes: 6, tasks: 6, cpus_per_task: 20 },
      { nodes: 6, tasks: 6, cpusPerTask: 20 },
    ],
    [
      { nodes: 2, cpusPerNode: 8 },
      { tasks: 2, cpusPerTask: 8 },
    ],
    [
      { nodes: 2, cpusPerNode: 8, tasksPerNode: 3 },
      { tasks: 6, cpusPerTask: 2 },
    ],
    [{ tasks: 6, tasksPerNode: 2 }, { nodes: 3 }],
    [{ nodes: 2, tasks: 5, cpusPerTask: 2, memoryPerCpu: "1G" }, { memoryBytesPerNode: 6 * GiB }],
    [
      { cpus: "4", memory: "1.5gb", time: "1:02:00:00" },
      { cpusPerTask: 4, memoryBytesPerNode: 1.5 * GiB, timeSeconds: 93_600 },
    ],
  ])("shape of %j", (input, shape) => expect(shapeOf(Resources.from(input))).toMatchObject(shape));
});

test("a request cannot be changed, even through what it was made from", () => {
  const input = { cpus: 1, extraArgs: { slurm: { gres: ["a"] } } };
  const request = Resources.from(input);
  input.extraArgs.slurm.gres.push("b");
  expect(() => Object.assign(request, { cpus: 2 })).toThrow(TypeError);
  expect(() => request.extraArgs.slurm.gres.push("c")).toThrow(TypeError);
  expect(request.toJSON()).toStrictEqual({ cpus: 1, extraArgs: { slurm: { gres: ["a"] } } });
});

test("toJSON round-trips, and equals compares values", () => {
  fc.assert(
    fc.property(requests(), (input) => {
      const request = Resources.from(input);
      expect(Resources.from(JSON.parse(JSON.stringify(request)))).toStrictEqual(request);
    }),
  );
  const request = Resources.from({ memory: "1G", time: "1h", extraArgs: { a: 1, b: 2 } });
  expect(request.equals({ memory: "1024 MiB", time: "60:00", extra_args: { b: "2", a: 1 } })).toBe(true);
  expect(request.equals(request.update({ gpus: 0 }))).toBe(false);
});

test("update merges extras, unsets with null and refuses a typo", () => {
  const request = Resources.from({ cpus: 1, time: "1h", extraArgs: { a: 1, slurm: { b: 2, c: 3 } } });
  expect(request.update({ cpus: 2, time: null, extra_args: { slurm: { c: 4 } } }).toJSON()).toEqual({
    cpus: 2,
    extraArgs: { a: 1, slurm: { b: 2, c: 4 } },
  });
  expect(request.update({ extraArgs: null }).extraArgs).toBeUndefined();
  expect(request.cpus).toBe(1);
  expect(refusal(() => request.update({ cpu: 2 }))).toMatch(/did you mean cpus/);
  expect(refusal(() => request.update({ nodes: 2 }))).toMatch(/cpusPerTask/);
});

describe("withDefaults", () => {
  test.each([
    [
      { cpus: 2, extraArgs: { a: 1 } },
      { cpus: 8, time: "1h", extraArgs: { a: 2, b: 3 } },
      { cpus: 2, time: "1h", extraArgs: { a: 1, b: 3 } },
    ],
    [{ nodes: 2 }, { cpus: 4, gpus: 1, memory: "1G" }, { nodes: 2, memory: "1G" }],
    [{ cpus: 4 }, { nodes: 2, cpusPerNode: 8 }, { cpus: 4 }],
    [{ gpus: 0 }, { gpusPerNode: 2 }, { gpus: 0 }],
    [
      { memoryPerCpu: "1G", requeue: false },
      { memory: "8G", requeue: true },
      { memoryPerCpu: "1G", requeue: false },
    ],
    [{ extraArgs: { a: 1 } }, { extraArgs: { slurm: { a: 2 } } }, { extraArgs: { a: 1 } }],
  ])("%j over %j", (own, defaults, merged) =>
    expect(Resources.from(own).withDefaults(defaults).toJSON()).toEqual(merged),
  );

  test("keeps every one of the request's own values", () => {
    fc.assert(
      fc.property(requests(), requests(), (own, defaults) => {
        expect(Resources.from(own).withDefaults(defaults).toJSON()).toMatchObject(own);
      }),
    );
  });

  test("with one side absent gives the other, and applies to a function's result", () => {
    const request = Resources.from({ cpus: 2 });
    expect(Resources.withDefaults(request, undefined)).toBe(request);
    expect(Resources.withDefaults(null, request)).toBe(request);
    expect(Resources.withDefaults()).toBeUndefined();
    expect(Resources.withDefaults((n) => ({ cpus: n }), { time: "1h" })(3).toJSON()).toEqual({
      cpus: 3,
      time: "1h",
    });
    expect(refusal(() => resolveRequest(() => undefined))).toMatch(/cannot be null/);
  });
});

describe("combineMax", () => {
  test.each([
    [[], {}],
    [
      [
        { time: "10:00:00", memory: "0.5TB" },
        { time: "9:00:00", memory: "2GB" },
      ],
      { time: "10:00:00", memory: "0.5TB" },
    ],
    [
      [
        { partition: "a", extraArgs: { x: 1 } },
        { partition: "b", extraArgs: { x: 2, y: 3 } },
      ],
      { partition: "b", extraArgs: { x: 1, y: 3 } },
    ],
    [[{ cpus: 4, gpus: 2 }, { nodes: 2 }], { nodes: 2, cpusPerTask: 4, gpusPerNode: 2 }],
    [
      [
        { signal: "USR1@5m", exclusive: true },
        { signal: "USR1@1m", exclusive: false, qos: "q" },
      ],
      { signal: "USR1@5m", exclusive: true, qos: "q" },
    ],
  ])("%j", (list, most) => expect(Resources.combineMax(list).toJSON()).toEqual(most));

  test.each([
    [[{ gpuType: "a100" }, { gpuType: "v100" }]],
    [[{ memory: "1G" }, { memoryPerCpu: "1G" }]],
    [[{ signal: "USR1" }, { signal: "TERM" }]],
  ])("refuses %j", (list) => expect(refusal(() => Resources.combineMax(list))).toMatch(/cannot be compared/));

  test("loses no count, whatever contradictions the largest of each would make", () => {
    const comparable = requests().map(({ name: _n, requeue: _r, memoryPerCpu: _m, ...rest }) => rest);
    fc.assert(
      fc.property(fc.array(comparable, { maxLength: 4 }), (list) => {
        const most = fullShapeOf(Resources.combineMax(list));
        for (const request of list) {
          const { nodes, tasks, gpusPerNode, memoryBytesPerNode, timeSeconds } = fullShapeOf(request);
          const { tasksPerNode, cpusPerNode, cpus, cpusPerTask = cpus } = request;
          const asked = {
            nodes,
            tasks,
            gpusPerNode,
            memoryBytesPerNode,
            timeSeconds,
            tasksPerNode,
            cpusPerNode,
            cpusPerTask,
          };
          expect(Object.keys(asked).filter((key) => asked[key] > most[key])).toEqual([]);
        }
      }),
    );
  });

  test("takes functions", () => {
    expect(Resources.combineMax([(n) => ({ cpus: n }), { cpus: 4 }])(6).cpus).toBe(6);
  });
});
