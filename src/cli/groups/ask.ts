import type { Group } from "../group.js";

export const ask: Group = {
  request: async () => (await import("../commands/request.js")).requestCommand,
  check: async () => (await import("../commands/check.js")).checkCommand,
};
