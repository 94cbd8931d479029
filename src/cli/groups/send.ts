import type { Group } from "../group.js";

export const send: Group = {
  submit: async () => (await import("../commands/submit.js")).submitCommand,
  status: async () => (await import("../commands/status.js")).statusCommand,
  logs: async () => (await import("../commands/logs.js")).logsCommand,
  wait: async () => (await import("../commands/wait.js")).waitCommand,
  cancel: async () => (await import("../commands/cancel.js")).cancelCommand,
};
