// Runs one item to its end, inside a scheduler's job and for the local dispatcher.

import { isShortage, messageOf } from "../../errors.js";
import { openHost } from "../../host/host.js";
import { endTimeVariable } from "../../job/end-time.js";
import { withUnbufferedPython } from "../../run/unbuffered.js";
import { METER_VARIABLE } from "../../system/meter/log.js";
import { oomKills } from "../../system/meter/oom.js";
import { identify, processLives, processPlace } from "../../system/process-id.js";
import { hasReaper } from "../../system/reaper.js";
import { ReusableReaper } from "../../system/reusable-reaper.js";
import { sleep } from "../../system/timers.js";
import { enterCopy, type ItemStart } from "../freeze/working-copy.js";
import type { Trace } from "../record/journal/types.js";
import { closeAll } from "../record/output-path.js";
import { reapedEnd } from "../record/reaped.js";
import { clearResult, RESULT_VARIABLE, resultPath } from "../record/result-file.js";
import { errorsPath, openFiles } from "./item/files.js";
import { type ItemLaunch, type ItemWatch, NotStartedError, type RunningItem } from "./item/launch.js";
import { startRoot, treeOf } from "./item/root.js";
import { watchItem } from "./item/watch.js";
import { STOP_VARIABLE, stopFileOf } from "./warning/warning.js";

export { errorsPath } from "./item/files.js";
export { type ItemLaunch, type ItemWatch, NotStartedError, type RunningItem } from "./item/launch.js";

/** How often an item that is not our child is looked at. */
const ADOPTED_POLL_MS = 200;

/** The time within which a reaper gets its orders. A frozen job's copy comes before the first. */
const ORDER_MS = 600_000;

/** For items that run one after another. One that leaves no process behind passes its reaper on to the next. */
export class Reapers {
  private last: ReusableReaper | undefined;

  next(): ReusableReaper {
    if (this.last?.isIdle) return this.last;
    this.retire();
    this.last = new ReusableReaper([], ORDER_MS);
    return this.last;
  }

  retire(): void {
    this.last?.retire();
  }
}

export async function runItem(launch: ItemLaunch): Promise<RunningItem> {
  if (!launch.apart || launch.reaper || launch.inherit) return startItem(launch);
  // Even for one item: such a reaper knows when nothing is left behind, which spares a search of the node's processes.
  const reaper = new ReusableReaper([], ORDER_MS);
  const running = await startItem({ ...launch, reaper });
  return { ...running, done: running.done.finally(() => reaper.retire()) };
}

async function startItem(launch: ItemLaunch): Promise<RunningItem> {
  const { record, item, words, output, meter, seconds } = launch;
  const files = openFiles(launch);
  const { fds, say } = files;
  try {
    for (const warning of launch.warnings ?? []) say(`warning: ${warning}`);
    const start = enter(launch, say);
    // Only a scheduler starts an item again without allot's knowledge.
    if (record.scheduler !== "local" && launch.extraRank === undefined) clearResult(launch);
    const startedAt = Date.now();
    const variables = {
      ...withUnbufferedPython(start.env),
      PWD: start.cwd,
      ...(record.kind !== "job" && { ALLOT_ITEM: `${item}` }),
      ALLOT_ATTEMPT: `${launch.attempt}`,
      [STOP_VARIABLE]: stopFileOf(launch),
      [RESULT_VARIABLE]: resultPath(launch),
      ...endTimeVariable(openHost(launch.env), seconds ?? launch.schedulerSeconds ?? null),
      [METER_VARIABLE]: meter.mark,
    };
    const killsBefore = oomKills().kills;
    const command = { ...start, env: variables };
    const { root, status } = await startRoot(launch, command, files);
    const { host } = processPlace();
    const started = { item, at: startedAt, host, output, startedAt, pid: root.pid, start: root.start };
    const ended = status.then((exitCode): Trace => {
      const now = Date.now();
      const state = exitCode === 137 && oomKills().kills > killsBefore ? "out-of-memory" : undefined;
      return { ...started, at: now, endedAt: now, exitCode, state };
    });
    return watchItem(launch, started, root, ended, words);
  } finally {
    closeAll(fds);
  }
}

/** Where the command runs, and as what. For a frozen job that is in a working copy. */
function enter(launch: ItemLaunch, say: (text: string) => void): ItemStart {
  const { words, env, output } = launch;
  try {
    return enterCopy(launch, { words, env }, errorsPath(launch, output));
  } catch (error) {
    const reason = `its frozen code cannot be set up: ${messageOf(error)}`;
    if (!isShortage(error)) say(reason);
    throw new NotStartedError(reason, 125, error);
  }
}

/** Follows a local item that an earlier dispatcher started. */
export function adoptItem(watch: ItemWatch, spool: string, started: Trace): RunningItem {
  const { pid = 0, start = "" } = started;
  const lives = (): boolean => pid > 0 && Boolean(processLives({ ...identify(), pid, start }));
  const tree = treeOf(pid, start);
  const wasAlive = tree.roots.length > 0;
  const ended = (async (): Promise<Trace> => {
    while (lives()) await sleep(ADOPTED_POLL_MS);
    const reason = "its dispatcher was killed while it ran, and it left no word of its end";
    return (
      reapedEnd(spool, started) ?? { ...started, at: Date.now(), endedAt: Date.now(), state: "lost", reason }
    );
  })();
  // A reaper that has lost its parent keeps the time limit itself.
  return watchItem(
    // The group of one that ended long ago may have passed its number on.
    { ...watch, seconds: hasReaper() ? null : watch.seconds, apart: wasAlive },
    { ...started, pid },
    { pid, start, tree: () => tree },
    ended,
    [],
  );
}
