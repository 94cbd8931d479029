import type { Command } from "./command.js";

/** Under the help's headings. Each command is loaded only when it is called. */
export const GROUPS: Record<string, Record<string, () => Promise<Command>>> = {
  Look: {
    job: async () => (await import("./commands/job.js")).jobCommand,
    node: async () => (await import("./commands/node.js")).nodeCommand,
    snapshot: async () => (await import("./commands/snapshot.js")).snapshotCommand,
  },
  Ask: {
    request: async () => (await import("./commands/request.js")).requestCommand,
    check: async () => (await import("./commands/check.js")).checkCommand,
    cluster: async () => (await import("./commands/cluster.js")).clusterCommand,
    fit: async () => (await import("./commands/fit.js")).fitCommand,
    count: async () => (await import("./commands/count.js")).countCommand,
  },
  Use: {
    plan: async () => (await import("./commands/plan.js")).planCommand,
    env: async () => (await import("./commands/env.js")).envCommand,
    run: async () => (await import("./commands/run.js")).runCommand,
  },
  Share: {
    leases: async () => (await import("./commands/leases.js")).leasesCommand,
    reserve: async () => (await import("./commands/reserve.js")).reserveCommand,
    release: async () => (await import("./commands/release.js")).releaseCommand,
    hook: async () => (await import("./commands/hook.js")).hookCommand,
  },
  Send: {
    submit: async () => (await import("./commands/submit.js")).submitCommand,
    shell: async () => (await import("./commands/shell.js")).shellCommand,
    status: async () => (await import("./commands/status.js")).statusCommand,
    logs: async () => (await import("./commands/logs.js")).logsCommand,
    results: async () => (await import("./commands/results.js")).resultsCommand,
    wait: async () => (await import("./commands/wait.js")).waitCommand,
    cancel: async () => (await import("./commands/cancel.js")).cancelCommand,
    usage: async () => (await import("./commands/usage.js")).usageCommand,
  },
  Help: {
    api: async () => (await import("./commands/api.js")).apiCommand,
    completion: async () => (await import("./commands/completion.js")).completionCommand(allCommands),
  },
};

/** Every command, loaded, in the order of the help. */
export async function allCommands(): Promise<[string, Command][]> {
  const entries = Object.values(GROUPS).flatMap((group) => Object.entries(group));
  return Promise.all(entries.map(async ([name, load]): Promise<[string, Command]> => [name, await load()]));
}
