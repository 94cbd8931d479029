import type { Command } from "./command.js";

/** Commands by name. Each is loaded only when it is called. */
export type Group = Record<string, () => Promise<Command>>;
