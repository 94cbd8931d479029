import type { Group } from "../group.js";

export const send: Group = {
  submit: async () => (await import("../commands/submit.js")).submit,
  status: async () => (await import("../commands/status.js")).status,
  logs: async () => (await import("../commands/logs.js")).logs,
  wait: async () => (await import("../commands/wait.js")).wait,
  cancel: async () => (await import("../commands/cancel.js")).cancel,
};
