import type { Group } from "../group.js";

export const share: Group = {
  leases: async () => (await import("../commands/leases.js")).leasesCommand,
  reserve: async () => (await import("../commands/reserve.js")).reserveCommand,
  release: async () => (await import("../commands/release.js")).releaseCommand,
  hook: async () => (await import("../commands/hook.js")).hookCommand,
};
