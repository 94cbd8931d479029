import { readFileSync } from "node:fs";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { shapeOf } from "../../src/request/shape.js";
import { parseScript } from "../../src/schedulers/parse.js";
import { findings, read, write } from "./support.js";

const GiB = 1024 ** 3;
const cases = JSON.parse(readFileSync(new URL("../cases/scripts.json", import.meta.url), "utf8"));
const script = (...lines) => `#!/bin/bash\n${lines.join("\n")}\n./run\n`;
const submit = (...lines) => `executable = run\n${lines.join("\n")}\nqueue\n`;

describe.each(cases)("$id", ({ script: text, expect: shape }) => {
  test("gives its shape", () => expect(shapeOf(read(text).request)).toMatchObject(shape));

  test("gives the same however it is saved", () => {
    const windows = `\uFEFF${text.replace(/\r?\n/g, "\r\n")}`;
    for (const saved of [windows, Buffer.from(windows, "utf16le")]) {
      expect(read(saved)).toEqual(read(text));
    }
  });

  test("keeps its shape when written again for the same scheduler", () => {
    const { request, scheduler, body } = read(text);
    const again = shapeOf(read(write(request, scheduler, { body, from: scheduler }).output).request);
    const { memoryBytesPerNode, ...rest } = shapeOf(request);
    expect(again).toMatchObject(rest);
    expect((again.memoryBytesPerNode - memoryBytesPerNode) / 1024 ** 2).toSatisfy(
      (more) => more >= 0 && more < 1,
    );
  });
});

test.each([
  [
    script("#SBATCH -N2 --gpus=8 --cpus-per-gpu=3 --mem-per-gpu=2G"),
    { nodes: 2, gpusPerNode: 4, cpusPerTask: 12, memory: "8G" },
  ],
  [script("#SBATCH -N2 --ntasks-per-node=4 --gpus-per-task=1"), { tasksPerNode: 4, gpusPerNode: 4 }],
  [
    script("#SBATCH --gres=gpu:1g.5gb:7 --no-requeue --exclusive --signal=B:SIGUSR1@120"),
    { gpusPerNode: 7, gpuType: "1g.5gb", requeue: false, exclusive: true, signal: "USR1@2m" },
  ],
  [
    script("#SBATCH -N1 -n2 --tres-per-task=cpu=4,gres/gpu:a100=1,license/x=1"),
    {
      cpusPerTask: 4,
      gpusPerNode: 2,
      gpuType: "a100",
      extraArgs: { slurm: { "tres-per-task": "license/x=1" } },
    },
  ],
  [
    script("#SBATCH -Hc2 --mail-type END"),
    { cpusPerTask: 2, extraArgs: { slurm: { hold: true, "mail-type": "END" } } },
  ],
  [
    script("#SBATCH –mem=1.5G —job-name=“my job”\u00a0-c 2"),
    { memory: "1536M", name: "my job", cpusPerTask: 2 },
  ],
  [script("#$ -pe smp 2 -l gpu=2,h_vmem=4G"), { cpusPerTask: 2, gpusPerNode: 4, memoryPerCpu: "4G" }],
  [script("#$ -pe orte 16 -P lab -r n"), { tasks: 16, account: "lab", requeue: false }],
  [script("echo", "#$ -l h_rt=1:00:00,s_rt=0:59:00"), { time: "1h", signal: "USR1@1m" }],
  [
    script("#$ -l h_rt=5 -clear -soft -l gpu=1", "#$ -l mem_free=1G"),
    { memoryPerCpu: "1G", extraArgs: { gridengine: { "soft-l": "gpu=1" } } },
  ],
  [
    script("#PBS -l ncpus=12,mem=8gb,ngpus=1,jobfs=1gb"),
    { cpusPerTask: 12, memory: "8G", gpusPerNode: 1, extraArgs: { pbs: { l: "jobfs=1gb" } } },
  ],
  [
    script("#PBS -l nodes=2:ppn=4,mem=2gw,walltime=1:00:00:00"),
    { nodes: 2, tasksPerNode: 4, memory: "8G", time: "1d" },
  ],
  [
    script('#BSUB -J "a[1-9]" -n4 -R"span[hosts=1]" -M 2GB -wa USR2 -wt 5 -rn'),
    { name: "a", tasks: 4, memoryPerCpu: undefined, memory: "2G", signal: "USR2@5m", requeue: false },
  ],
  [
    script("#BSUB -q a", "module load x", '#BSUB -R "rusage[ngpus_physical=2:gmodel=K80]"'),
    { partition: "a", gpusPerNode: 2, gpuType: "K80", extraArgs: undefined },
  ],
  [
    script("#FLUX: -N2 -n8 -c 3 -g1 --time=1.5h -q pdebug"),
    { nodes: 2, tasks: 8, cpusPerTask: 3, gpusPerNode: 4, time: "1h30m" },
  ],
  [script("# flux: -N2"), { nodes: 2, exclusive: true }],
  [script("#PBS -l nodes=2,ppn=4,vmem=8gb"), { nodes: 2, tasksPerNode: 4, memory: "4G" }],
  [script("#PBS -l mppwidth=48,mppnppn=24"), { nodes: 2, tasks: 48 }],
  [script("#PBS -l select=2:ncpus=8", "mpiexec -n 16 ./a"), { tasksPerNode: 8, cpusPerTask: 1 }],
  [script("#PBS -l select=2:ncpus=8", "mpiexec ./a"), { tasksPerNode: undefined, cpusPerTask: 8 }],
  [script("#PBS -l select=2"), { nodes: 2, exclusive: true }],
  [script("#$ -pe smp 4", "mpirun ./a"), { nodes: 1, tasks: 4 }],
  [script("#$ -pe smp 4", "echo mpirun # mpirun"), { cpusPerTask: 4 }],
  [script("#PBS -E"), { exclusive: true }],
  [
    submit("Request_CPUs = $(n)", "n = 3", "RequestMemory = 2 * 1024", "+RequestGpus = \\", "1"),
    { cpusPerTask: 3, memory: "2G", gpusPerNode: 1 },
  ],
  [`${submit("request_memory = 1.5 GB")}request_cpus = 9\n`, { memory: "1536M", cpusPerTask: undefined }],
  ['cpus = "4" # quoted\ntime = 02:00:00\naccount = 1234\n', { cpus: 4, time: "02:00:00", account: "1234" }],
  ["time: 2:00:00\ngpus-per-node: 1\nexclusive: yes\n", { time: "2:00:00", gpusPerNode: 1, exclusive: true }],
  ['{"version": 1, "cpusPerTask": 2}', { cpusPerTask: 2 }],
])("reads %j", (text, fields) => {
  const { request } = read(text);
  for (const [key, value] of Object.entries(fields)) expect(request[key], key).toEqual(value);
});

test("a #BSUB line below a command cannot change a converted job", () => {
  const { request, body } = read(script("#SBATCH -c 2", "echo", "#BSUB -n 64"));
  expect(write(request, "lsf", { body }).output).toContain("\n# was: #BSUB -n 64\n");
});

test("a Torque script that is written for PBS Pro says so", () => {
  const { output, notes } = write(read(script("#PBS -l nodes=1:ppn=2:bigmem -t 1-9")).request, "pbs");
  expect(output).toContain(":bigmem=True\n");
  expect(notes.join()).toContain("only Torque has -t");
});

test("a manifest's labels, annotations and placement are read back", () => {
  const kubernetes = {
    "label.kueue.x-k8s.io/queue-name": "lab",
    "annotation.sidecar.istio.io/inject": "false",
    suspend: true,
    ttlSecondsAfterFinished: 0,
    imagePullPolicy: "Always",
  };
  const fields = { image: "x", qos: "high", constraint: "disk=ssd" };
  const extraArgs = { kubernetes: { ...kubernetes, "label.controller-uid": "1" } };
  const { request, notes } = read(write({ ...fields, gpus: 2, extraArgs }, "kubernetes").output);
  expect(request).toMatchObject(fields);
  expect([request.extraArgs, notes]).toEqual([{ kubernetes }, []]);
});

test("exclusive beats a script's weaker --exclusive=user", () => {
  const { request } = read(script("#SBATCH --exclusive=user"));
  expect(write(request.update({ exclusive: true }), "slurm").args).toEqual(["--nodes=1", "--exclusive"]);
});

test("the profile says what the site's names and scopes are", () => {
  const gridengine = { gpuComplex: "ngpu", gpuPerSlot: false, memoryPerSlot: false, multiNodePe: "n{slots}" };
  expect(shapeOf(read(script("#$ -pe n8 16 -l ngpu=2,h_vmem=4G"), { gridengine }).request)).toMatchObject({
    nodes: 2,
    tasks: 16,
    gpusPerNode: 2,
    memoryBytesPerNode: 4 * GiB,
  });
  const lsf = { memoryUnit: "GB", memoryPerTask: true };
  expect(
    shapeOf(read(script('#BSUB -n 4 -R "span[hosts=1] rusage[mem=2]"'), { lsf }).request).memoryBytesPerNode,
  ).toBe(8 * GiB);
});

test.each([
  [script("#SBATCH -c 2", "#SBATCH --memory=4G"), /line 3: sbatch has no option "--memory"/],
  [script("#SBATCH -N $NODES"), /line 2: --nodes cannot be "\$NODES"/],
  [script("#SBATCH -N1", "#SBATCH hetjob", "#SBATCH -N2"), /heterogeneous/],
  [script("#$ -l h_rt=30:00"), /h_rt cannot be "30:00"/],
  [script("#BSUB -W 1:00:00"), /-W cannot be/],
  [script("# flux: -t 1:30"), /--time-limit cannot be/],
  [submit("request_memory = ifThenElse(a, 1, 2)"), /only HTCondor can work out/],
  [submit("a = $(b)", "b = $(a)", "request_cpus = $(a)"), /refers to itself/],
  [submit("a = xxxxxxxx", ...Array(40).fill("a = $(a)$(a)")), /longer than/],
  [script(...Array(10_001).fill("#SBATCH -c 1")), /more than 10000 directives/],
  [script(`#SBATCH -J ${"a".repeat(20_000)}`), /longer than/],
  [script(...Array(30).fill(`#$ -N ${"a".repeat(10_000)}`)), /characters in all/],
  ["version = 2\n", /version 2/],
  ["time: 120\n", /no unit/],
  ["", /empty/],
  ["python train.py\n", /neither a request nor a job script/],
])("refuses input %#", (text, message) => expect(() => read(text)).toThrow(message));

test("input past the limit is refused", () => {
  expect(() => parseScript("#".repeat(4 * 1024 ** 2 + 1))).toThrow(/larger than 4 MiB/);
});

test("whatever a header holds, the outcome is a request or an AllotError", () => {
  const words = `-N -n -c -l -pe smp -R -gpu -v -t -W -M -J --gres= --mem= --gpus= --time= gpu gpu= select= nodes= ppn= ncpus= mem=
    mpiprocs= span[ ptile= rusage[ ] num= /task h_rt= h_vmem= ALLOT_TASKS= 0 1 2 3 99999999999999999999 1.5 G : , + - " ' \\ # $ __proto__`;
  const line = fc
    .array(fc.constantFrom(...words.split(/\s+/), ...Array(15).fill(" ")), { maxLength: 9 })
    .map((parts) => parts.join(""));
  const marker = fc.constantFrom(
    "#SBATCH ",
    "#$ -cwd ",
    "#PBS ",
    "#BSUB ",
    "request_cpus = ",
    "request_memory = ",
  );
  fc.assert(
    fc.property(marker, fc.array(line, { minLength: 1, maxLength: 3 }), (start, lines) => {
      const text = `${lines.map((each) => start + each).join("\n")}\n`;
      try {
        findings(text);
        expect(Object.values(shapeOf(read(text).request))).not.toContain(Number.NaN);
      } catch (error) {
        expect(error.name, String(error)).toBe("AllotError");
      }
    }),
    { numRuns: 1000 },
  );
});

describe("converting", () => {
  const convert = (text, to) => {
    const { request, body, scheduler, notes } = read(text);
    const rendered = write(request, to, { body, from: scheduler });
    return { output: rendered.output, notes: [...notes, ...rendered.notes].join("\n") };
  };

  test("keeps the body, and notes what has no counterpart", () => {
    const { output, notes } = convert(
      "#$ -S /bin/zsh -pe smp 4 -l h_vmem=2G\n#$ -cwd -p -5\n\n# why\n./run\n",
      "slurm",
    );
    expect(output).toBe(
      "#!/bin/zsh\n#SBATCH --nodes=1\n#SBATCH --cpus-per-task=4\n#SBATCH --mem-per-cpu=2G\n\n# why\n./run\n",
    );
    expect(notes).toMatch(/left out: the priority \(-p -5\)/);
  });

  test.each([
    "--nodes=2-4",
    "--mem=0",
    "--time=0",
    "--signal=USR1@90",
    "--exclusive=user",
    "--gres=gpu:v100:2,gpu:t4:1",
    "--array=1-9%2",
  ])("Slurm's %s survives", (option) =>
    expect(convert(script(`#SBATCH ${option}`), "slurm").output.replaceAll('"', "")).toContain(
      `#SBATCH ${option}\n`,
    ),
  );

  test("tasks that were free to spread are not pinned to one node", () => {
    for (const header of ["#SBATCH -n 64", "#$ -cwd -pe mpi 64", "#BSUB -n 64"]) {
      expect(convert(script(header), "slurm").output).toBe("#!/bin/bash\n#SBATCH --ntasks=64\n\n./run\n");
      expect(convert(script(header), "lsf").output).not.toContain("span");
    }
  });

  test("a comment in the body does not become a directive", () => {
    const text = script("#SBATCH -c 2", "echo", "#$ -pe smp 9", "#PBS -l nodes=9");
    expect(read(convert(text, "gridengine").output).request.cpusPerTask).toBe(2);
    expect(convert(text, "slurm").output).toContain("#SBATCH --ignore-pbs");
  });

  test("a submit file's program becomes a command, and stays as it is for HTCondor", () => {
    const text = `executable = run\narguments = "'a b' ""c"" 'it''s' $(Process)"\nqueue 3\n`;
    expect(convert(text, "slurm").output).toContain(`./run 'a b' '"c"' 'it'\\''s' "$CONDOR_PROCESS"`);
    expect(convert(text, "htcondor").output).toBe(text.replace("queue", "request_cpus = 1\nqueue"));
  });
});

describe("sbatch's later options", () => {
  test.each([
    ["2-8:2", 2],
    ["8,4,6", 4],
    ["3,5-9:2", 3],
  ])("--nodes=%s is read as %i, and written as it was", (sizes, nodes) => {
    const text = script(`#SBATCH --nodes=${sizes}`);
    const { request } = read(text);
    expect([shapeOf(request).nodes, findings(text)]).toEqual([nodes, []]);
    expect(write(request, "slurm").output.match(/--nodes=.*/g)).toEqual([`--nodes=${sizes}`]);
    expect(write(request.update({ nodes: 1 }), "slurm").output.match(/--nodes=.*/g)).toEqual(["--nodes=1"]);
  });

  test.each(["2,", "2-8:0", "8-2:2", "2:2"])("--nodes=%s is refused", (sizes) => {
    expect(findings(script(`#SBATCH --nodes=${sizes}`))).toHaveLength(1);
  });

  test.each(["--resources=flat:1", "--container-type=oci", "--mem-update=10@5", "--context=a", "--external"])(
    "%s is kept",
    (option) => {
      const text = script("#SBATCH --ntasks=1", `#SBATCH ${option}`);
      expect(findings(text)).toEqual([]);
      expect(write(read(text).request, "slurm").output).toContain(`#SBATCH ${option}\n`);
    },
  );
});

test.each([
  [{ numProcPerNode: 1 }, { "nvidia.com/gpu": 4 }, undefined, 8],
  [{}, { "nvidia.com/gpu": 4 }, undefined, 8],
  [{ numProcPerNode: 1 }, {}, undefined, 2],
  [{ numProcPerNode: 2 }, { "nvidia.com/gpu": 4 }, undefined, 4],
  [{ numProcPerNode: 1 }, { "nvidia.com/gpu": 4 }, 1, 2],
])(
  "an MPI TrainJob on two nodes: runtime %j, limits %j, its own count %s",
  (mpi, gpus, numProcPerNode, tasks) => {
    const object = (kind, spec) =>
      JSON.stringify({ apiVersion: "trainer.kubeflow.org/v1alpha1", kind, metadata: { name: "mpi" }, spec });
    const trainer = { numNodes: 2, numProcPerNode, resourcesPerNode: { limits: { cpu: 16, ...gpus } } };
    const runtime = object("ClusterTrainingRuntime", { mlPolicy: { numNodes: 1, mpi } });
    const text = `---\n${runtime}\n---\n${object("TrainJob", { runtimeRef: { name: "mpi" }, trainer })}\n`;
    expect(shapeOf(read(text).request).tasks).toBe(tasks);
  },
);

test("the note on a size that the scheduler would refuse says how it is read", () => {
  expect(read(script("#SBATCH --mem=1.5G")).notes).toEqual([
    expect.stringMatching(/so it is read as 1536M$/),
  ]);
});
