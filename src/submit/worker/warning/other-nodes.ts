// Takes the warning to nodes where the job's own launcher started the tasks, and no allot runs.

import { openHost } from "../../../host/host.js";
import { detect } from "../../../job/job.js";
import { FINISHERS } from "../../../schedulers/tables/finish.js";
import { LAUNCHING } from "../../../schedulers/tables/launch.js";
import { ROLE, roleCommand } from "../../../system/role.js";
import { startProcess } from "../../../system/spawn.js";
import { sleep } from "../../../system/timers.js";
import type { Env } from "../../../units/env.js";
import { AttemptWarning } from "./warning.js";

/** How long such a node waits for a handler to show. */
const PATIENCE_MS = 30_000;
const POLL_MS = 100;

/** `env` is what the scheduler gave the job. Returns the way to end what it started. */
export function warnNodes(hosts: readonly string[], stopFile: string, name: string, env: Env): () => void {
  const { job, allocation } = detect(openHost(env));
  const { remoteShell } = LAUNCHING[job.scheduler];
  const beside = FINISHERS[job.scheduler]?.beside?.(hosts, env);
  const byShell = remoteShell
    ? hosts.map((host) => ({ words: [remoteShell.program, ...remoteShell.args(host, allocation)], env }))
    : [];
  // A remote shell may pass on no variable.
  const command = ["/usr/bin/env", `${ROLE}=warn`, ...roleCommand("warn", [stopFile, name], env).command];
  const children = (beside ? [beside] : byShell).map((start) =>
    startProcess([...start.words, ...command], { env: start.env, stdio: ["ignore", "ignore", "inherit"] }),
  );
  return () => {
    for (const child of children) child.signal("SIGTERM");
  };
}

/** On such a node. */
export async function warnThisNode(stopFile: string, name: string): Promise<void> {
  const warning = new AttemptWarning(stopFile);
  warning.deliver(name);
  for (const deadline = Date.now() + PATIENCE_MS; !warning.hasReachedAny && Date.now() < deadline; )
    await sleep(POLL_MS);
}
