import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { getJob, plan, run } from "../../src/index.js";
import { bindTasks } from "../../src/plan/bind.js";
import { withVariables } from "../../src/units/env.js";
import { amdCards, batch, openMpi, step, torchrun } from "../job/support.js";
import { machine } from "../support/machine.js";
import { each, planOn, topologyFiles } from "./support.js";

const sum = (values) => values.reduce((all, value) => all + value, 0);

describe("shares", () => {
  test("are disjoint, never exceed the job, and are what each task then detects", () => {
    const hardware = machine({ cpus: 32, gpus: 8, files: topologyFiles(2, 8) });
    const jobs = fc.record({
      cpus: fc.integer({ min: 1, max: 32 }),
      cards: fc.shuffledSubarray([..."01234567"]),
      tasks: fc.integer({ min: 1, max: 32 }),
      threads: fc.constantFrom("native", "language"),
    });
    fc.assert(
      fc.property(jobs, ({ cpus, cards, tasks, threads }) => {
        const env = { ...hardware, ...batch({ cpus, gpus: cards.length }), CUDA_VISIBLE_DEVICES: `${cards}` };
        if (tasks > cpus)
          return void expect(() => plan({ tasks, env })).toThrow(
            `${tasks} tasks cannot run on the ${cpus} CPU`,
          );
        const planned = plan({ tasks, threads, bind: true, env });
        expect(each(planned, "rank")).toEqual([...Array(tasks).keys()]);
        expect(sum(each(planned, "cpus"))).toBe(cpus);
        expect(new Set(each(planned, "cpuIds").flat()).size).toBe(cpus);
        const given = each(planned, "gpuIds").flat();
        expect(tasks <= cards.length ? given : [...new Set(given)]).toEqual(cards);
        for (const task of planned.tasks) expect(task.threads.language * task.threads.native).toBe(task.cpus);
        const last = planned.tasks.at(-1);
        expect(getJob({ env: withVariables(env, last.env) })).toMatchObject({
          cpus: last.cpus,
          gpuIds: last.gpuIds,
          rank: tasks - 1,
          worldSize: tasks,
          warnings: [],
        });
      }),
      { numRuns: 100 },
    );
  });

  test("across nodes, ranks are in node order and no node is overfilled", () => {
    const hardware = machine();
    fc.assert(
      fc.property(
        fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 2, maxLength: 5 }),
        fc.nat(),
        (cpus, seed) => {
          const tasks = 2 + (seed % (sum(cpus) - 1));
          const job = {
            LSB_JOBID: "1",
            LSB_MCPU_HOSTS: cpus.map((amount, at) => `${at ? `n${at}` : "localhost"} ${amount}`).join(" "),
          };
          const planned = plan({ tasks, env: { ...hardware, ...job } });
          expect(each(planned, "host")).toEqual(
            planned.nodes.flatMap((node) => Array(node.tasks).fill(node.host)),
          );
          expect(planned.tasks).toHaveLength(tasks);
          planned.nodes.forEach(({ host }, at) => {
            expect(sum(planned.tasks.filter((task) => task.host === host).map((task) => task.cpus))).toBe(
              cpus[at],
            );
          });
        },
      ),
    );
  });

  test("cards come from the inherited list", () => {
    const planned = planOn({ gpus: 8 }, { CUDA_VISIBLE_DEVICES: "5,7" }, { tasks: "gpu" });
    expect(planned.tasks.map(({ env }) => env.CUDA_VISIBLE_DEVICES)).toEqual(["5", "7"]);
  });

  test("on AMD only ROCr's mask is set, and the stacked ones are cleared", () => {
    const { env } = planOn(
      { files: amdCards(4) },
      { ROCR_VISIBLE_DEVICES: "2,3", HIP_VISIBLE_DEVICES: "0,1" },
      { tasks: "gpu" },
    ).tasks[1];
    expect(env).toMatchObject({
      ROCR_VISIBLE_DEVICES: "3",
      HIP_VISIBLE_DEVICES: "0",
      CUDA_VISIBLE_DEVICES: null,
    });
  });

  test("outside a job no card is handed out unasked; inside one with none, all are hidden", () => {
    expect(planOn({ gpus: 8 }, {}, { tasks: 2 }).tasks[0].env).not.toHaveProperty("CUDA_VISIBLE_DEVICES");
    expect(planOn({ gpus: 8 }, {}, { gpus: 0 }).tasks[0].env.CUDA_VISIBLE_DEVICES).toBe("");
    expect(planOn({ gpus: 8 }, batch()).tasks[0].env.CUDA_VISIBLE_DEVICES).toBe("");
  });

  test("the job's own tasks are planned, one on each node if it asked for none, and --tasks 1 keeps to one", () => {
    const job = batch({ nodes: 2, SLURM_TASKS_PER_NODE: "8(x2)" });
    expect(each(planOn({}, job), "cpus")).toEqual([8, 8]);
    const asked = { ...job, SLURM_NTASKS: "5", SLURM_TASKS_PER_NODE: "3,2", SLURM_CPUS_PER_TASK: "2" };
    expect(each(planOn({}, asked), "cpus")).toEqual([2, 2, 2, 2, 2]);
    expect(each(planOn({}, asked, { tasks: 1 }), "cpus")).toEqual([8]);
    const slots = { JOB_ID: "1", SGE_ROOT: "/sge", NSLOTS: "6", ALLOT_TASKS: "3", ALLOT_CPUS_PER_TASK: "2" };
    expect(each(planOn({}, slots), "cpus")).toEqual([2, 2, 2]);
  });

  test("a task that is already started is only set up, with a card of its own", () => {
    const planned = planOn({ gpus: 4 }, step(1, 2, { gpus: 2 }));
    expect(planned).toMatchObject({ worldSize: 2, tasks: [{ rank: 1, cpus: 4, gpuIds: ["1"] }] });
    expect(each(planOn({}, openMpi(3, 4), { tasks: 4 }), "rank")).toEqual([3]);
    expect(() => planOn({}, openMpi(3, 4), { tasks: 6 })).toThrow(/already started 4 tasks/);
  });

  test("a task's variables hold inside it, are split by a launcher in it, and lapse in a job that it submits", () => {
    const hardware = machine();
    const inside = withVariables(
      hardware,
      plan({ tasks: 4, framework: "torch", env: hardware }).tasks[1].env,
    );
    expect(getJob({ env: inside })).toMatchObject({ cpus: 16, rank: 1 });
    expect(getJob({ env: { ...inside, ...torchrun(1, 2) } })).toMatchObject({ cpus: 8, worldSize: 2 });
    expect(each(plan({ tasks: 2, env: inside }), "threads")).toEqual([
      { language: 1, native: 8 },
      { language: 1, native: 8 },
    ]);
    expect(getJob({ env: { ...inside, ...batch({ cpus: 40 }) } })).toMatchObject({
      kind: "batch",
      cpus: 40,
      rank: 0,
      worldSize: 1,
    });
  });

  test.each([
    [{ tasks: 65 }, /65 tasks cannot run on the 64 CPUs/],
    [{ tasks: 4, cpusPerTask: 20 }, /4 tasks of 20 CPUs/],
    [{ tasks: "gpu" }, /needs a GPU/],
    [{ cpus: 65 }, /has 64 CPUs on localhost, not 65/],
    [{ nodes: 2 }, /the job has 1/],
    [{ tasks: 1e9, oversubscribe: true }, /at most 100000 tasks/],
    [{ tasks: 0 }, /tasks cannot be "0"/],
    [{ task: 2 }, /no option "task"/],
    [{ threads: "4" }, /--threads cannot be "4"/],
    [{ threads: "9x9" }, /81 threads, but a task has 64/],
    [{ tasks: 65, oversubscribe: true, bind: true }, /--bind cannot/],
  ])("%j is refused", (options, message) => expect(() => planOn({}, {}, options)).toThrow(message));

  test.each([
    ["time", "timeSeconds"],
    ["noWait", "wait: false"],
  ])("the flag's name %s leads to the option %s", async (flag, option) => {
    await expect(run(["true"], { [flag]: 1 })).rejects.toMatchObject({ hint: `did you mean ${option}?` });
  });

  test("oversubscribed tasks get one thread each", () => {
    expect(each(planOn({ cpus: 2 }, {}, { tasks: 3, oversubscribe: true }), "cpus")).toEqual([1, 1, 1]);
  });
});

describe("threads on 20 CPUs", () => {
  const seen = (env, options) => {
    const planned = planOn({ cpus: 20 }, env, options);
    const all = withVariables(env, planned.tasks[0].env);
    return {
      pools: ["JULIA_NUM_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOMAXPROCS"]
        .map((name) => all[name])
        .join(" "),
      ...planned,
      all,
    };
  };

  test.each([
    [{}, {}, "1 20 20 20"],
    [{}, { threads: "language" }, "20 1 1 20"],
    [{}, { threads: "4x5" }, "4 5 5 20"],
    [{}, { threads: "off" }, "   "],
    [{ JULIA_NUM_THREADS: "4" }, {}, "4 5 5 20"],
    [{ JULIA_NUM_THREADS: "auto" }, {}, "auto 1 1 20"],
    [{ OMP_NUM_THREADS: "2" }, { threads: "language" }, "10 2 2 20"],
    [{ OMP_NUM_THREADS: "10" }, { threads: "4x5" }, "2 10 10 20"],
    [{ OMP_NUM_THREADS: "" }, {}, "1 20 20 20"],
    [{ OMP_NUM_THREADS: "99", JULIA_NUM_THREADS: "99" }, { forceThreads: true }, "1 20 20 20"],
  ])("%j with %j", (env, options, pools) =>
    expect(seen(env, options)).toMatchObject({ pools, warnings: [] }),
  );

  test("values that exceed the budget are kept, with one warning that says by how much", () => {
    const { pools, warnings } = seen({ OMP_NUM_THREADS: "4", JULIA_NUM_THREADS: "4" }, { tasks: 2 });
    expect(pools).toBe("4 4 4 10");
    expect(warnings).toEqual([
      expect.stringMatching(/JULIA_NUM_THREADS=4 and OMP_NUM_THREADS=4 .* 16 threads on 10 CPUs, 6 too many/),
    ]);
  });

  test("an outer allot's values are planned anew, unless the user has changed them since", () => {
    const outer = seen({}, {}).all;
    expect(seen(outer, { tasks: 2 }).pools).toBe("1 10 10 10");
    expect(seen({ ...outer, OMP_NUM_THREADS: "5" }, { tasks: 2 }).pools).toBe("2 5 5 10");
  });

  test("so are HTCondor's", () => {
    const env = {
      _CONDOR_MACHINE_AD: "/ad",
      OMP_NUM_THREADS: "8",
      JULIA_NUM_THREADS: "8",
      OMP_THREAD_LIMIT: "8",
      GOMAXPROCS: "3",
    };
    const planned = planOn({ files: { "/ad": "Cpus = 8\n" } }, env, { tasks: 2 });
    expect(withVariables(env, planned.tasks[0].env)).toMatchObject({
      OMP_NUM_THREADS: "4",
      JULIA_NUM_THREADS: "1",
      OMP_THREAD_LIMIT: "4",
      GOMAXPROCS: "3",
    });
  });

  test("an external request has a budget of 1", () => {
    const { env } = plan({ request: { cpus: 8, parallelizationMode: "external" }, env: {} }).tasks[0];
    expect(env).toMatchObject({
      ALLOT_CPUS: "8",
      OMP_NUM_THREADS: "1",
      JULIA_NUM_THREADS: "1",
      RAYON_NUM_THREADS: "1",
    });
  });
});

describe("binding", () => {
  const bound = (options, more = {}) =>
    each(
      planOn(
        { cpus: 16, gpus: 2, files: { ...topologyFiles(2, 4), ...more } },
        {},
        { bind: true, ...options },
      ),
      "cpuIds",
    );

  test("takes whole cores, on one NUMA node", () => {
    expect(bound({ tasks: 4 })).toEqual([
      [0, 1, 8, 9],
      [4, 5, 12, 13],
      [2, 3, 10, 11],
      [6, 7, 14, 15],
    ]);
  });

  test("gives lone threads cores of their own while there are any", () => {
    expect(new Set(bound({ tasks: 8, cpusPerTask: 1 }).map(([cpu]) => cpu % 8)).size).toBe(8);
  });

  test("goes to the NUMA node of the task's card", () => {
    const cards = {
      "/sys/bus/pci/devices/0000:10:00.0/numa_node": "1",
      "/sys/bus/pci/devices/0000:18:00.0/numa_node": "0",
    };
    expect(bound({ tasks: "gpu" }, cards).map(([first]) => first)).toEqual([4, 0]);
  });

  test("is disjoint and exact on any machine", () => {
    const cpus = fc.array(fc.tuple(fc.nat(5), fc.nat(2)), { minLength: 1, maxLength: 40 });
    fc.assert(
      fc.property(cpus, fc.array(fc.integer({ min: 1, max: 9 })), (places, sizes) => {
        const available = places.map(([core, numaNode], id) => ({
          id,
          core: core + 6 * numaNode,
          numaNode,
          socket: 0,
        }));
        const fitting = sizes.filter((_, at) => sum(sizes.slice(0, at + 1)) <= available.length);
        const ids = bindTasks(
          available,
          fitting.map((size) => ({ cpus: size, numaNode: size % 3 })),
        );
        expect(ids.map(({ length }) => length)).toEqual(fitting);
        expect(new Set(ids.flat()).size).toBe(sum(fitting));
      }),
    );
  });
});
