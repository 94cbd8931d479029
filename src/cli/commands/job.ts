import type { Command } from "../command.js";
export const job: Command = { summary: "", usage: "", flags: {}, examples: [], run: () => 1 };
