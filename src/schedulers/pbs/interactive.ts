import { shellLine, shellQuote } from "../../units/shell.js";
import type { Interactive } from "../kit/interactive.js";

export const pbsInteractive: Interactive = {
  // A job starts in the home directory, and qsub drops an empty argument.
  call: ({ rendering, command, cwd }) => [
    ...["qsub", "-I", "-V"],
    ...(rendering.args ?? []),
    ...["--", "/bin/sh", "-c", `cd ${shellQuote(cwd)} && exec ${shellLine(command)}`],
  ],
};
