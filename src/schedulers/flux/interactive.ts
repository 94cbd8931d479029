import type { Interactive } from "../kit/interactive.js";

export const fluxInteractive: Interactive = {
  call: ({ rendering, command }) => ["flux", "alloc", ...(rendering.args ?? []), ...command],
};
