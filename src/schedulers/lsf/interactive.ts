import { shellLine } from "../../units/shell.js";
import type { Interactive } from "../kit/interactive.js";

export const lsfInteractive: Interactive = {
  // The job's shell reads the command.
  call: ({ rendering, command }) => ["bsub", "-Is", ...(rendering.args ?? []), `exec ${shellLine(command)}`],
};
