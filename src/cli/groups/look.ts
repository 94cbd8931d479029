import type { Group } from "../group.js";

export const look: Group = {
  job: async () => (await import("../commands/job.js")).job,
  node: async () => (await import("../commands/node.js")).node,
  snapshot: async () => (await import("../commands/snapshot.js")).snapshot,
};
