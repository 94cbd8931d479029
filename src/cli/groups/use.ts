import type { Group } from "../group.js";

export const use: Group = {
  plan: async () => (await import("../commands/plan.js")).plan,
  env: async () => (await import("../commands/env.js")).env,
  run: async () => (await import("../commands/run.js")).run,
};
