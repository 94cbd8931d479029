// Stand-in clients that print a made-up cluster of any size, in the words of Slurm 22.05, Grid Engine 8.1.9,
// HTCondor 23.9 or kubectl 1.34. Each call is logged to DIR/calls.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

const KINDS = [
  { partition: "h100", cpus: 192, mebibytes: 2_048_000, gpus: 8, model: "h100" },
  { partition: "a100", cpus: 64, mebibytes: 512_000, gpus: 4, model: "a100" },
  { partition: "cpu", cpus: 128, mebibytes: 256_000, gpus: 0, model: "" },
  { partition: "cpu", cpus: 96, mebibytes: 384_000, gpus: 0, model: "" },
];

/** The four kinds in turn. Every third node runs a job of 16 CPUs, 16,000 MiB and, if it has any, one GPU. */
function nodesOf(count) {
  return Array.from({ length: count }, (_, index) => {
    const kind = KINDS[index % KINDS.length];
    const jobs = Number(index % 3 === 0);
    return { ...kind, name: `node${index}`, jobs, held: kind.gpus ? jobs : 0 };
  });
}

const lines = (nodes, write) => `${nodes.flatMap(write).join("\n")}\n`;

/** For each client, what it prints when its arguments match a shell pattern. */
const ANSWERS = {
  slurm: (nodes) => ({
    scontrol: {
      "*show?node": lines(nodes, ({ name, cpus, mebibytes, gpus, model, partition, jobs, held }) =>
        [
          `NodeName=${name} Arch=x86_64 CoresPerSocket=${cpus / 4}  CPUAlloc=${jobs * 16} CPUEfctv=${cpus} CPUTot=${cpus} CPULoad=0.29`,
          `AvailableFeatures=ib ActiveFeatures=ib Gres=${gpus ? `gpu:${model}:${gpus}(S:0-1)` : "(null)"} GresDrain=N/A`,
          `GresUsed=${gpus ? `gpu:${model}:${held}(IDX:${held ? 0 : "N/A"})` : "gpu:0"} NodeAddr=${name} NodeHostName=${name} Version=22.05.8`,
          `OS=Linux 6.1.0 #1 SMP PREEMPT_DYNAMIC Tue Jan  1 00:00:00 UTC 1980  RealMemory=${mebibytes} AllocMem=${jobs * 16000} FreeMem=22981`,
          `Sockets=2 Boards=1 State=${jobs ? "MIXED" : "IDLE"} ThreadsPerCore=2 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A Partitions=${partition} `,
          "BootTime=2026-01-01T05:56:04 SlurmdStartTime=2026-01-01T06:13:45 LastBusyTime=2026-01-01T06:20:22",
          `CfgTRES=cpu=${cpus},mem=${mebibytes}M,billing=${cpus} AllocTRES= CapWatts=n/a CurrentWatts=0 AveWatts=0`,
          "ExtSensorsJoules=n/s ExtSensorsWatts=0 ExtSensorsTemp=n/s",
        ].join(" "),
      ),
      "*show?partition": lines(
        ["a100", "cpu", "h100"],
        (name) =>
          `PartitionName=${name} Default=${name === "cpu" ? "YES" : "NO"} MaxNodes=UNLIMITED MaxTime=2-00:00:00 MinNodes=0 MaxCPUsPerNode=UNLIMITED State=UP MaxMemPerNode=UNLIMITED`,
      ),
      "*show?config": "ClusterName             = made-up\nSLURM_VERSION           = 22.05.8\n",
    },
  }),
  gridengine: (nodes) => ({
    qconf: {
      "-sc": "gpu gpu INT <= YES JOB 0 0\nh_vmem h_vmem MEMORY <= YES NO 0 0\n",
      "-help": "SGE 8.1.9\n",
    },
    qstat: {
      "*": lines(nodes, ({ name, cpus, mebibytes, gpus, partition, jobs, held }) => [
        "-".repeat(81),
        `${partition}@${name} BP    0/${jobs * 16}/${cpus}          0.32     lx-amd64      `,
        `\thl:mem_free=${mebibytes - jobs * 16000}.000M\n\thl:mem_total=${mebibytes}.000M`,
        ...(gpus ? [`\thc:gpu=${gpus - held}`] : []),
        `\tqc:slots=${cpus - jobs * 16}\n\tqf:h_rt=2:00:00:00\n\tqf:h_vmem=infinity`,
        ...(jobs
          ? [
              "     39 0.50000 train      someone      r     01/01/2026 06:26:19    16        ",
              `       Full jobname:     train\n       Master Queue:     ${partition}@${name}`,
              `       Hard Resources:   h_rt=60 (0.000000)\n                         gpu=${held} (0.000000)\n       Soft Resources:   `,
            ]
          : []),
      ]),
    },
  }),
  htcondor: (nodes) => ({
    condor_status: {
      "-collector*": "made-up@head\t$CondorVersion: 23.9.6 2024-08-08 $\n",
      "*": lines(nodes, ({ name, cpus, mebibytes, gpus, model, jobs, held }) => {
        const slot = (type, state, own, left) =>
          [name, type, state, `${cpus}.0`, own[0], left[0], mebibytes, own[1], left[1], gpus, own[2], left[2]]
            .concat(model || "undefined", Array(left[2]).fill(model).join("|"))
            .join("\t");
        const job = [16, 16000, held];
        const rest = [cpus - jobs * 16, mebibytes - jobs * 16000, gpus - held];
        return [
          slot("Partitionable", "Unclaimed", [cpus, mebibytes, gpus], rest),
          ...(jobs ? [slot("Dynamic", "Claimed", job, job)] : []),
        ];
      }),
    },
  }),
  kubernetes: (nodes) => {
    const list = (cpu, mebibytes, gpus) => ({
      cpu: `${cpu}`,
      memory: `${mebibytes}Mi`,
      ...(gpus && { "nvidia.com/gpu": `${gpus}` }),
    });
    return {
      kubectl: {
        "get?nodes*": lines(
          nodes,
          ({ name, cpus, mebibytes, gpus, model }) =>
            `${name}\t\t${JSON.stringify(list(cpus, mebibytes, gpus))}\t${model}\t\tTrue\t`,
        ),
        "get?pods*": lines(nodes, ({ name, jobs, held }) =>
          jobs
            ? `${name}\tJob\t\t=${JSON.stringify({ limits: list(16, 16000, held), requests: list(16, 16000, held) })};\t\t`
            : [],
        ),
        "*/version": '{"gitVersion": "v1.34.3"}',
        "config*": "made-up",
      },
    };
  },
};

export const SCHEDULERS = Object.keys(ANSWERS);

/** Writes the clients into `dir`, and gives the variables that select them. */
export function makeCluster(dir, scheduler, count) {
  return makeClients(dir, scheduler, ANSWERS[scheduler](nodesOf(count)));
}

/** `clients` is {command: {pattern: output}}. */
export function makeClients(dir, scheduler, clients) {
  mkdirSync(dir, { recursive: true });
  for (const [command, answers] of Object.entries(clients)) {
    const cases = Object.entries(answers).map(([pattern, output], index) => {
      writeFileSync(join(dir, `${command}.${index}`), output);
      return `${pattern}) exec cat "$0.${index}";;`;
    });
    const script = `#!/bin/sh\necho ${command} >>"\${0%/*}/calls"\ncase "$*" in\n${cases.join("\n")}\nesac\necho "not allowed: $1 $2" >&2; exit 1\n`;
    writeFileSync(join(dir, command), script, { mode: 0o755 });
  }
  return { ALLOT_SCHEDULER: scheduler, PATH: `${dir}:${process.env.PATH}` };
}
