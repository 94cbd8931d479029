import type { Group } from "../group.js";

export const share: Group = {
  leases: async () => (await import("../commands/leases.js")).leases,
  reserve: async () => (await import("../commands/reserve.js")).reserve,
  release: async () => (await import("../commands/release.js")).release,
  hook: async () => (await import("../commands/hook.js")).hook,
};
