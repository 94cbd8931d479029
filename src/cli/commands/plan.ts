import type { Launcher, Plan, Task } from "../../plan/types.js";
import { formatIdList } from "../../units/id-list.js";
import { shellLine } from "../../units/shell.js";
import { count } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { COMMON_PLAN, OTHER_PLAN, PLAN_FLAGS, TASK_PLAN } from "../flags/plan.js";
import { print, printJson, sayWarnings, table } from "../output.js";
import { planOf } from "../plan-call.js";

export const planCommand: Command = {
  summary: "Show how allot run would divide the job into tasks",
  usage: "[FLAGS] [-- COMMAND...]",
  details: `
It starts nothing and holds no GPU. It plans the job that it runs in, or one that you describe
with --file or, outside a job, with --nodes, --gpus-per-node or --cpus-per-node.`,
  flags: { ...PLAN_FLAGS, ...JSON_FLAG },
  groups: {
    Common: [...COMMON_PLAN, "json"],
    "Several tasks or nodes": TASK_PLAN,
    Other: [...OTHER_PLAN, "gpu-names"],
  },
  takesCommand: true,
  examples: [
    "allot plan --tasks 2",
    "allot plan --nodes 2 --gpus-per-node 4 --framework torch",
    "allot plan --file trainjob.yaml --framework torch",
  ],
  async run(call) {
    const planned = await planOf(call);
    sayWarnings(planned.warnings);
    if (call.has("json")) printJson(planned);
    else print(describe(planned));
    return 0;
  },
};

function describe({ tasks, nodes, worldSize, framework, headHost, port, launcher }: Plan): string {
  const meeting = framework
    ? `, for ${framework}${launcher && !launcher.perNode ? "" : `, meeting at ${headHost}:${port}`}`
    : "";
  const heading =
    tasks.length < worldSize
      ? `One of ${worldSize} tasks, already started`
      : `${count(worldSize, "task")} on ${count(nodes.length, "node")}`;
  const rows = table([["RANK", "HOST", "CPUS", "THREADS (LANGUAGE×NATIVE)", "GPUS"], ...tasks.map(row)]);
  return `${heading}${meeting}\n${rows}${launcher ? `\n${describeLauncher(launcher)}` : ""}`;
}

function row({ rank, host, cpus, cpuIds, threads, gpus, gpuIds }: Task): string[] {
  return [
    `${rank}`,
    host,
    cpuIds ? `${cpus} (${formatIdList(cpuIds)})` : `${cpus}`,
    threads ? `${threads.language}×${threads.native}` : "-",
    gpuIds?.length ? `${gpus} (${gpuIds.join(",")})` : `${gpus}`,
  ];
}

function describeLauncher({ perNode, args, recipe, configSuffix, hostfile, env }: Launcher): string {
  const variables = Object.entries(env).filter(([name]) => /^(PET_|ALLOT_WORKERS)/.test(name));
  const lines = hostfile?.trimEnd().split("\n") ?? [];
  return table([
    ["Launcher", perNode ? "starts once on each node" : "starts once"],
    ...(args.length > 0 ? [["Arguments", shellLine(args)]] : []),
    ...(recipe
      ? [
          ["Recipe", recipe],
          ["Config suffix", configSuffix ?? ""],
        ]
      : []),
    ...lines.map((line, at) => [at === 0 ? "Host file" : "", line]),
    ...variables.map(([name, value], at) => [at === 0 ? "Variables" : "", `${name}=${value}`]),
  ]);
}
