import { shellLine } from "../../units/shell.js";
import type { Interactive } from "../kit/interactive.js";

export const gridengineInteractive: Interactive = {
  // With -now n it waits its turn. The job's shell reads the command.
  call: ({ rendering, command, cwd }) => [
    ...["qrsh", "-pty", "y", "-now", "n", "-V", "-wd", cwd],
    ...(rendering.args ?? []),
    `exec ${shellLine(command)}`,
  ],
};
