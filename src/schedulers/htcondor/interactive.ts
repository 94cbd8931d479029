import type { Interactive } from "../kit/interactive.js";

export const htcondorInteractive: Interactive = {
  call: ({ rendering }) => ["condor_submit", "-interactive", ...(rendering.args ?? [])],
  onlyShell: true,
};
