import type { Group } from "../group.js";

export const look: Group = {
  job: async () => (await import("../commands/job.js")).jobCommand,
  node: async () => (await import("../commands/node.js")).nodeCommand,
  snapshot: async () => (await import("../commands/snapshot.js")).snapshotCommand,
};
