import type { Group } from "../group.js";

export const cluster: Group = {
  cluster: async () => (await import("../commands/cluster.js")).clusterCommand,
  fit: async () => (await import("../commands/fit.js")).fitCommand,
  count: async () => (await import("../commands/count.js")).countCommand,
};
