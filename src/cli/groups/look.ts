import type { Group } from "../group.js";

export const look: Group = {
  job: async () => (await import("../commands/job.js")).job,
};
