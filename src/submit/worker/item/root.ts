// Starts an item's first process.

import { fstatSync } from "node:fs";
import { errno, isShortage } from "../../../errors.js";
import { identify, processLives, processPlace } from "../../../system/process-id.js";
import { ProcessTree } from "../../../system/process-tree.js";
import { underReaper } from "../../../system/reaper.js";
import type { ReusableReaper } from "../../../system/reusable-reaper.js";
import type { ItemStart } from "../../freeze/working-copy.js";
import { KILL_AFTER_MS } from "../../record/submission.js";
import { errorsPath, type ItemFiles } from "./files.js";
import { type ItemLaunch, NotStartedError, whyNotStarted } from "./launch.js";

/** An item's first process. */
export interface Root {
  pid: number;
  start: string;
  /** It alone, until there is a reason to look for the rest. */
  tree(): ProcessTree;
  /** The reaper that it is, if that serves other items too. */
  reaper?: ReusableReaper | undefined;
}

interface Started {
  root: Root;
  status: Promise<number>;
}

/** Under the reaper that it was given if that can take it, and otherwise under a new one. */
export async function startRoot(launch: ItemLaunch, command: ItemStart, files: ItemFiles): Promise<Started> {
  const ordered = orderOfReaper(launch, command, files.fds);
  if (ordered) return ordered;
  // It would know nothing of what this item leaves behind.
  launch.reaper?.retire();
  return startAnew(launch, command, files);
}

/** The reaper opens the output again by its name, which a pipe or a terminal might notice. */
function orderOfReaper(launch: ItemLaunch, command: ItemStart, fds: readonly number[]): Started | undefined {
  const { reaper, meter, output, seconds } = launch;
  const errors = errorsPath(launch, output);
  const isPlain = (path: string, fd = -1): boolean =>
    path === "/dev/null" || (!/^\/(dev\/(std|fd\/)|proc\/)/.test(path) && fstatSync(fd).isFile());
  if (!reaper || !isPlain(output, fds[0]) || (errors !== output && !isPlain(errors, fds[1])))
    return undefined;
  const limits = { limitSeconds: seconds, graceSeconds: KILL_AFTER_MS / 1000 };
  const taken = reaper.run({ ...command, output, errors, log: meter.log, ...limits });
  if (!taken) return undefined;
  const { pid, start, status } = taken;
  let tree: ProcessTree | undefined;
  return { root: { pid, start, reaper, tree: () => (tree ??= treeOf(pid, start)) }, status };
}

/** With its group, if it is still the process that started at `start`. */
export function treeOf(pid: number, start: string): ProcessTree {
  const tree = new ProcessTree();
  if (pid > 0 && processLives({ ...processPlace(), pid, start })) tree.adopt(pid, true);
  return tree;
}

async function startAnew(launch: ItemLaunch, start: ItemStart, { fds, say }: ItemFiles): Promise<Started> {
  const { meter, apart, seconds } = launch;
  const takesOver = apart ? { limitSeconds: seconds, graceSeconds: KILL_AFTER_MS / 1000 } : undefined;
  const { command, env } = underReaper(start.words, start.env, { kind: "item", log: meter.log, takesOver });
  const tree = new ProcessTree();
  const { pid, ended } = tree.start(command, {
    env,
    cwd: start.cwd,
    stdio: ["ignore", ...fds, ...(launch.inherit ?? [])],
    ownGroup: apart,
  });
  if (pid === undefined) {
    const { status, error } = await ended;
    const reason = whyNotStarted(launch.words, errno(error));
    if (!isShortage(error)) say(reason);
    throw new NotStartedError(reason, status, error);
  }
  const root = { pid, start: identify(pid).start, tree: () => tree };
  return { root, status: ended.then(({ status }) => status) };
}
