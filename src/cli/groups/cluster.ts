import type { Group } from "../group.js";

export const cluster: Group = {
  count: async () => (await import("../commands/count.js")).count,
};
