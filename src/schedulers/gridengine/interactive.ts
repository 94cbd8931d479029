import { shellLine } from "../../units/shell.js";
import type { Interactive } from "../kit/interactive.js";

export const gridengineInteractive: Interactive = {
  // With -now n it waits its turn. The job's shell reads the command, whose first word would be its name.
  call: ({ rendering, command, cwd }) => [
    ...["qrsh", "-pty", "y", "-now", "n", "-V", "-wd", cwd],
    ...(rendering.request.name ? [] : ["-N", "shell"]),
    ...(rendering.args ?? []),
    `exec ${shellLine(command)}`,
  ],
};
