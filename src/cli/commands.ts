import type { Command } from "./command.js";

/** Under the help's headings. Each command is loaded only when it is called. */
export const GROUPS: Record<string, Record<string, () => Promise<Command>>> = {
  "Send jobs and follow them": {
    submit: async () => (await import("./commands/submit.js")).submitCommand,
    status: async () => (await import("./commands/status.js")).statusCommand,
    logs: async () => (await import("./commands/logs.js")).logsCommand,
    wait: async () => (await import("./commands/wait.js")).waitCommand,
    cancel: async () => (await import("./commands/cancel.js")).cancelCommand,
    results: async () => (await import("./commands/results.js")).resultsCommand,
    usage: async () => (await import("./commands/usage.js")).usageCommand,
    shell: async () => (await import("./commands/shell.js")).shellCommand,
  },
  "Work on this machine, or inside a job": {
    run: async () => (await import("./commands/run.js")).runCommand,
    job: async () => (await import("./commands/job.js")).jobCommand,
    node: async () => (await import("./commands/node.js")).nodeCommand,
    plan: async () => (await import("./commands/plan.js")).planCommand,
    env: async () => (await import("./commands/env.js")).envCommand,
    snapshot: async () => (await import("./commands/snapshot.js")).snapshotCommand,
  },
  "Share a machine's GPUs": {
    leases: async () => (await import("./commands/leases.js")).leasesCommand,
    reserve: async () => (await import("./commands/reserve.js")).reserveCommand,
    release: async () => (await import("./commands/release.js")).releaseCommand,
    hook: async () => (await import("./commands/hook.js")).hookCommand,
  },
  "Write and check requests": {
    request: async () => (await import("./commands/request.js")).requestCommand,
    check: async () => (await import("./commands/check.js")).checkCommand,
    cluster: async () => (await import("./commands/cluster.js")).clusterCommand,
    fit: async () => (await import("./commands/fit.js")).fitCommand,
    count: async () => (await import("./commands/count.js")).countCommand,
  },
  Other: {
    completion: async () => (await import("./commands/completion.js")).completionCommand(allCommands),
    api: async () => (await import("./commands/api.js")).apiCommand,
  },
};

/** Every command, loaded, in the order of the help. */
export async function allCommands(): Promise<[string, Command][]> {
  const entries = Object.values(GROUPS).flatMap((group) => Object.entries(group));
  return Promise.all(entries.map(async ([name, load]): Promise<[string, Command]> => [name, await load()]));
}
