// How a scheduler gives a job the user's terminal.

import type { Rendering } from "./render.js";

export interface SessionRequest {
  rendering: Rendering;
  /** What the job runs, in `cwd`. */
  command: readonly string[];
  cwd: string;
}

export interface Interactive {
  /** The client's command line. It waits for the job, lends it the terminal and the variables, and ends it as it ends. */
  call(session: SessionRequest): string[];
  /** It starts a login shell of its own choice, and no command. */
  onlyShell?: boolean;
}
