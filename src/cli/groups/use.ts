import type { Group } from "../group.js";

export const use: Group = {
  plan: async () => (await import("../commands/plan.js")).planCommand,
  env: async () => (await import("../commands/env.js")).envCommand,
  run: async () => (await import("../commands/run.js")).runCommand,
};
