// Gives generated requests to the real schedulers, and compares what each records with the shape.
import { spawnSync } from "node:child_process";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { fullShapeOf, shapeOf } from "../../src/request/shape.js";
import { hostileLine, hostileWord, requests } from "../request/arbitrary.js";
import { findings, read, unlessUnsupported, write } from "../request/support.js";
import { scratch, until } from "../support/allot.js";
import { clusterEnv } from "./support.js";

const env = clusterEnv("slurm", "gridengine", "htcondor", "kubernetes");
const MiB = 1024 ** 2;
const TRUE = { command: ["true"] };

function attempt(command, args, input?, cwd = "/") {
  return spawnSync(command, args, { env, input, cwd, encoding: "utf8" });
}

function call(command, args, input?, cwd?) {
  const { status, stdout, stderr } = attempt(command, args, input, cwd);
  if (status !== 0) throw new Error(`${command} ${args.join(" ")}: ${stderr}${stdout}\n${input ?? ""}`);
  return stdout;
}

const sample = (limits, count) =>
  fc.sample(
    requests(limits).filter((fields) => fullShapeOf(fields).cpusPerNode <= 8),
    count,
  );
const roundUp = (amount, unit) => amount && Math.ceil(amount / unit) * unit;
const bytesOf = (text) => Number.parseFloat(text) * 1024 ** ("KMGT".indexOf(/[KMGT]/.exec(text)?.[0]) + 1);
const secondsOf = (text) =>
  text
    .split(/[-:]/)
    .reverse()
    .reduce((total, part, at) => total + part * [1, 60, 3600, 86_400][at], 0);

describe("Slurm", () => {
  function held(args, script) {
    const id = call("sbatch", ["--parsable", "--hold", ...args], script).trim();
    const text = call("scontrol", ["show", "job", id]);
    call("scancel", [id]);
    return {
      ...Object.fromEntries([...text.matchAll(/(\S+?)=(\S*)/g)].map(([, key, value]) => [key, value])),
      text,
    };
  }

  function recordedShape(job) {
    const [nodes, tasks, cpusPerTask] = [job.NumNodes, job.NumTasks, job["CPUs/Task"]].map((text) =>
      Number.parseInt(text, 10),
    );
    return {
      nodes,
      tasks,
      cpusPerTask,
      gpusPerNode: Number(/gpu.*:(\d+)$/.exec(job.TresPerNode)?.[1] ?? 0),
      timeSeconds: job.TimeLimit === "UNLIMITED" ? null : secondsOf(job.TimeLimit),
      partition: job.Partition,
    };
  }

  test.each(["args", "script"])("records the shape, given as %s", (format) => {
    for (const [index, fields] of sample({ nodes: 2, gpus: 2, gibibytes: 12 }, 30).entries()) {
      const request = { ...fields, partition: "main", gpuType: index % 3 ? null : "v100" };
      const slurm = { gpuOption: index % 2 ? "gres" : "gpus-per-node" };
      const { args, output, shape } = write(request, "slurm", { ...TRUE, format }, { slurm });
      const job = format === "args" ? held(args, "#!/bin/sh\ntrue\n") : held([], output);
      const { memoryBytesPerNode, timeSeconds, ...counts } = shape;
      expect(recordedShape(job), output).toEqual({ ...counts, timeSeconds: roundUp(timeSeconds, 60) });
      const { cpusPerNode } = fullShapeOf(request);
      if (shape.nodes > 1 || request.cpusPerNode % shape.cpusPerTask)
        expect(Number(job.MinCPUsNode), output).toBe(cpusPerNode);
      if (request.memory) expect(bytesOf(job.MinMemoryNode), output).toBe(roundUp(memoryBytesPerNode, MiB));
      if (request.memoryPerCpu)
        expect(bytesOf(job.MinMemoryCPU) * cpusPerNode, output).toBe(memoryBytesPerNode);
      if (request.requeue !== undefined) expect(job.Requeue).toBe(request.requeue ? "1" : "0");
      if (request.gpuType && shape.gpusPerNode) expect(job.TresPerNode).toContain(":v100:");
    }
  });

  test("takes the placement fields and a warning", () => {
    const request = {
      exclusive: true,
      account: "lab",
      signal: "USR1@2m",
      time: "1h",
      extraArgs: { comment: "a b" },
    };
    expect(held([], write(request, "slurm", TRUE).output)).toMatchObject({
      OverSubscribe: "NO",
      Account: "lab",
    });
  });

  test("keeps text as text", () => {
    for (const [name, word] of fc.sample(fc.tuple(hostileLine, hostileWord), 25)) {
      const job = held([], write({ name }, "slurm", { command: ["echo", word] }).output);
      expect(job.text.split("\n")[0].replace(/^JobId=\d+ JobName=/, "")).toBe(name);
      expect([job.NumNodes.replace(/-.*/, ""), job.NumTasks]).toEqual(["1", "1"]);
    }
  });

  test.each([
    "-N2 -n8 -c2 -t 2-00",
    "-N 1 -t 1-12:30 --gres=gpu:a100:2",
    "--nodes=2 --ntasks-per-no=2 --cpus-per-t=3 -t 90",
    "-N3 -n2",
    "-N 2 -n 5 --ntasks-per-node=3",
    "-Hc2 -c 3 # -c 4",
    "-J 'a #1' -N 2 --tasks-per-node 2 -t 10:00",
    "-N1 -n1 --ntasks-per-node=2 --gpus-per-node=v100:2",
  ])("and allot read %s alike", (options) => {
    const script = `#!/bin/sh\n#SBATCH -p main ${options}\n  #SBATCH -c 7\ntrue\n#SBATCH -c 8\n`;
    expect(shapeOf(read(script).request)).toMatchObject(recordedShape(held([], script)));
  });

  test("refuses just the scripts in which check finds a fault", () => {
    const options = `--mem=1.5G|--mem=4GiB|--mem=2gb|--mem = 1G|--mem=1P|-t 1:00:00:00|-t 1h|-t 0|-t 1-0|--cpus=4|--cpus-per-node=4|–mem=1G
-c $N|-c=4|-J a b|-J "a b"|-J “a b”|-J "a|--part=main|--exclusive|--signal=USR1@99999|--signal=B:10@5|--mem=1G --mem-per-cpu=1G|--hold=1|-c 2\r|--workdir=/`;
    const scripts = options.split(/[|\n]/).map((option) => `#!/bin/sh\n#SBATCH ${option}\ntrue\n`);
    for (const script of [...scripts, `\uFEFF${scripts[2]}`, "#SBATCH -c 2\ntrue\n"]) {
      expect(findings(script).length > 0, script).toBe(
        attempt("sbatch", ["--test-only"], script).status !== 0,
      );
    }
  });
});

describe("Grid Engine", () => {
  function held(args, script) {
    const id = call("qsub", ["-terse", "-h", ...args], script).trim();
    const text = call("qstat", ["-j", id]);
    call("qdel", [id]);
    const field = (name) => new RegExp(`^${name}: +(.*)$`, "m").exec(text)?.[1] ?? "";
    const list = (name) =>
      Object.fromEntries(
        field(name)
          .split(",")
          .map((item) => item.split("=")),
      );
    const [, pe, slots = 1] = /(\S+) range: (\d+)/.exec(field("parallel environment")) ?? [];
    return {
      field,
      pe,
      slots: Number(slots),
      complexes: list("hard resource_list"),
      variables: list("env_list"),
    };
  }

  test.each([
    ["args", { gpuComplex: "gpu", gpuPerSlot: true }],
    ["script", { gpuComplex: "gpu", gpuPerSlot: true }],
    ["script", { gpuComplex: "ngpu", gpuPerSlot: false }],
  ])("records the shape, given as %s with %j", (format, gridengine) => {
    // The scheduler itself says how it counts the complex.
    const perSlot = new RegExp(`^${gridengine.gpuComplex} +(\\S+ +){4}YES`, "m").test(call("qconf", ["-sc"]));
    let given = 0;
    for (const fields of sample({ nodes: 2 }, 25)) {
      const rendered = unlessUnsupported(() =>
        write({ ...fields, partition: "all.q" }, "gridengine", { ...TRUE, format }, { gridengine }),
      );
      if (!rendered) continue;
      given++;
      const { field, pe, slots, complexes, variables } =
        format === "args" ? held(rendered.args, "true\n") : held([], rendered.output);
      const nodes = Number(variables.ALLOT_NODES ?? 1);
      const { cpusPerNode, memoryBytesPerNode } = fullShapeOf(fields);
      expect(
        {
          nodes,
          tasks: Number(variables.ALLOT_TASKS ?? nodes),
          cpusPerTask: Number(variables.ALLOT_CPUS_PER_TASK ?? 1),
          gpusPerNode: Number(complexes[gridengine.gpuComplex] ?? 0) * (perSlot ? slots / nodes : 1),
          memoryBytesPerNode: complexes.h_vmem ? (bytesOf(complexes.h_vmem) * slots) / nodes : null,
          timeSeconds: complexes.h_rt ? secondsOf(complexes.h_rt) : null,
          partition: field("hard_queue_list"),
        },
        rendered.output,
      ).toEqual({ ...rendered.shape, memoryBytesPerNode: roundUp(memoryBytesPerNode, MiB * cpusPerNode) });
      expect([pe, slots]).toEqual([slots > 1 ? (nodes > 1 ? "mpi" : "smp") : undefined, nodes * cpusPerNode]);
    }
    expect(given).toBeGreaterThan(8);
  });

  test("counts a share of a GPU for each slot as allot does", () => {
    // The host has 4 GPUs.
    const fits = (gpus) =>
      attempt("qsub", ["-w", "v", ...write({ cpus: 8, gpus }, "gridengine").args], "true\n").status === 0;
    expect([1, 4, 5].map(fits)).toEqual([true, true, false]);
  });

  test("keeps text as text", () => {
    for (const [name, word] of fc.sample(fc.tuple(hostileLine, hostileWord), 20)) {
      const { args, output } = write({ name: `3${name}` }, "gridengine", { command: ["echo", word] });
      const job = held([], output);
      expect([job.field("job_name"), job.slots, job.field("hard resource_list")]).toEqual([args[1], 1, ""]);
    }
  });
});

describe("HTCondor", () => {
  function submitted(text, args = [], cwd = env.HTCONDOR_BENCH_JOBS) {
    const id = call("condor_submit", ["-terse", ...args, "-"], text, cwd).split(".")[0];
    onTestFinished(() => void attempt("condor_rm", [id]));
    return id;
  }
  const adOf = (id) => JSON.parse(call("condor_q", ["-json", id]))[0];

  test.each(["args", "script"])("records the shape, given as %s", (format) => {
    for (const fields of sample({ nodes: 2 }, 12)) {
      const { args, output, shape } = write({ ...fields, gpuType: "a100" }, "htcondor", { ...TRUE, format });
      const [text, more] = format === "args" ? ["executable = /bin/true\nqueue\n", args] : [output, []];
      const ad = adOf(submitted(text, ["hold=true", ...more]));
      const variable = (name) => Number(new RegExp(`${name}=(\\d+)`).exec(ad.Environment)?.[1] ?? 1);
      expect(
        {
          nodes: ad.MaxHosts,
          tasks: ad.Environment?.includes("ALLOT_TASKS") ? variable("ALLOT_TASKS") : ad.MaxHosts,
          cpusPerTask: variable("ALLOT_CPUS_PER_TASK"),
          gpusPerNode: ad.RequestGPUs ?? 0,
          memoryBytesPerNode: typeof ad.RequestMemory === "number" ? ad.RequestMemory * MiB : null,
          timeSeconds: ad.AllowedJobDuration ?? null,
          partition: null,
        },
        output,
      ).toEqual({ ...shape, memoryBytesPerNode: roundUp(shape.memoryBytesPerNode, MiB) });
      expect(ad.RequestCpus).toBe(fullShapeOf(fields).cpusPerNode);
      if (shape.gpusPerNode) expect(ad.RequireGPUs).toContain("a100");
    }
  });

  test("keeps a name as text", () => {
    for (const name of fc.sample(hostileLine, 10)) {
      const ad = adOf(submitted(write({ name }, "htcondor", TRUE).output, ["hold=true"]));
      expect(ad.JobBatchName).toBe(name.replace(/["\\]|\$(?=\$)/g, "_"));
    }
  });

  test("runs a command with its words unchanged", async () => {
    const directory = scratch();
    chmodSync(directory, 0o777);
    const simple = ["", "a b", "it's", '"', "$(Process)", "$ENV(HOME)", "#", "\\", "é"];
    const jobs = [simple, [...simple, "$$(Memory)", "$(DOLLAR)", ...fc.sample(hostileWord, 30)]].map(
      (words, index) => {
        const extraArgs = { output: `out${index}`, log: `log${index}` };
        submitted(
          write({ memory: "64M", extraArgs }, "htcondor", { command: ["printf", "%s\\0", ...words] }).output,
          [],
          directory,
        );
        return words;
      },
    );
    for (const [index, words] of jobs.entries()) {
      await until(
        () => /Job (terminated|was held)/.test(readFileSync(join(directory, `log${index}`), "utf8")),
        undefined,
        90,
      );
      expect(
        readFileSync(join(directory, `out${index}`), "utf8")
          .split("\0")
          .slice(0, -1),
      ).toEqual(words);
    }
  });
});

describe("Kubernetes", () => {
  /** Creates all the objects in one call, and gives them as the server stores them. */
  function stored(manifests) {
    const file = join(scratch(), "all.yaml");
    writeFileSync(file, manifests.join("---\n"));
    try {
      call("kubectl", ["create", "-f", file]);
      return JSON.parse(call("kubectl", ["get", "-f", file, "-o", "json"])).items;
    } finally {
      attempt("kubectl", ["delete", "--wait=false", "-f", file]);
    }
  }
  const own = (index) => ({
    name: `${index} request ${process.pid} ${"x".repeat(index * 4)}`,
    image: "busybox",
    extraArgs: { suspend: true },
  });

  test("stores the shape", () => {
    const all = sample({ nodes: 12 }, 20).map((fields, index) =>
      write({ ...fields, ...own(index) }, "kubernetes", TRUE),
    );
    const objects = stored(all.map(({ output }) => output));
    const jobs = objects.filter(({ kind }) => kind === "Job");
    expect(jobs).toHaveLength(all.length);
    for (const [index, job] of jobs.entries()) {
      const { shape, request } = all[index];
      const { containers, subdomain } = job.spec.template.spec;
      const { limits, requests: asked } = containers[0].resources;
      const variable = (name) => Number(containers[0].env.find((each) => each.name === name)?.value);
      const decimal = /^(\d+)k$/.exec(limits.memory)?.[1];
      expect({
        nodes: job.spec.parallelism,
        tasks: variable("ALLOT_TASKS") || job.spec.parallelism,
        cpusPerTask: variable("ALLOT_CPUS_PER_TASK"),
        gpusPerNode: Number(limits["nvidia.com/gpu"] ?? 0),
        memoryBytesPerNode: limits.memory ? decimal * 1000 || bytesOf(limits.memory) : null,
        timeSeconds: job.spec.activeDeadlineSeconds ?? null,
        partition: null,
      }).toEqual(shape);
      expect([asked, Number(limits.cpu)]).toEqual([limits, fullShapeOf(request).cpusPerNode]);
      expect(shapeOf(read(JSON.stringify(job)).request)).toEqual(shape);
      if (shape.nodes === 1) continue;
      const service = objects.find(({ kind, metadata }) => kind === "Service" && metadata.name === subdomain);
      expect([job.spec.completionMode, service.spec.clusterIP]).toEqual(["Indexed", "None"]);
      expect(job.spec.template.metadata.labels).toMatchObject(service.spec.selector);
    }
  });

  test("keeps text as text", () => {
    const command = [
      "on",
      "1:30",
      "0o7",
      "1e3",
      "a\n",
      "a\n\n",
      " a\nb",
      "\u0085",
      "😀",
      ...fc.sample(hostileWord, 100),
    ];
    const [job] = stored([0, 1].map((index) => write(own(index), "kubernetes", { command }).output));
    // The kubelet reads $$ as $.
    expect(job.spec.template.spec.containers[0].command.map((word) => word.replaceAll("$$", "$"))).toEqual(
      command,
    );
  });
});
