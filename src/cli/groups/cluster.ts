import type { Group } from "../group.js";

export const cluster: Group = {
  cluster: async () => (await import("../commands/cluster.js")).cluster,
  fit: async () => (await import("../commands/fit.js")).fit,
  count: async () => (await import("../commands/count.js")).count,
};
