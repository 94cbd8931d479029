// One attempt's warning, on one node. Its directory, `traces/.warning-ITEM-ATTEMPT`, is how the nodes agree.
//
//   signal           gets the signal's name. It is there from the start, since NFS remembers that a name was missing.
//   stop             the job's ALLOT_STOP_FILE
//   BOOT-PID-START   a process that has been told

import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { errno } from "../../../errors.js";
import { makePrivateDirectories, readOrEmpty, tolerate } from "../../../system/files.js";
import { identify, procFile } from "../../../system/process-id.js";
import {
  hasProcessTable,
  type ProcessTable,
  readProcessTable,
  withDescendants,
} from "../../../system/process-table.js";
import { signalPid } from "../../../system/signals.js";
import { handlersOf } from "./handlers.js";

/** Names the file that appears with the warning. It also marks the attempt's processes. */
export const STOP_VARIABLE = "ALLOT_STOP_FILE";

const POLL_MS = 1000;

export function stopFileOf({
  spool,
  item,
  attempt,
}: {
  spool: string;
  item: number;
  attempt: number;
}): string {
  return join(spool, "traces", `.warning-${item}-${attempt}`, "stop");
}

/** On this node: those that have its variable, and the descendants of those and of `root`. */
export function processesOfAttempt(stopFile: string, root?: number): ProcessTable {
  const table = readProcessTable();
  const mark = `\0${STOP_VARIABLE}=${stopFile}\0`;
  const marked = [...table.keys()].filter(
    (pid) => pid === root || `\0${procFile(pid, "environ", "utf8")}`.includes(mark),
  );
  return withDescendants(table, marked);
}

export class AttemptWarning {
  private readonly directory: string;
  private readonly signalFile: string;
  private readonly told = new Set<number>();
  private timer: NodeJS.Timeout | undefined;

  constructor(readonly stopFile: string) {
    this.directory = dirname(stopFile);
    this.signalFile = join(this.directory, "signal");
  }

  /** On the first node, before the command starts. On a full disk, only this node is warned. */
  prepare(): void {
    tolerate(() => {
      makePrivateDirectories(this.directory);
      writeFileSync(this.signalFile, "", { flag: "a" });
    });
  }

  /** On the first node. With no `name`, only the file appears. */
  give(name: string | undefined, root: number): void {
    tolerate(() => writeFileSync(this.signalFile, `${name ?? ""}\n`));
    this.deliver(name, root);
  }

  /** On a further node: delivers it once the first has given it. */
  follow(): void {
    const read = (): string => readOrEmpty(() => `=${readFileSync(this.signalFile, "utf8")}`);
    if (read() === "") return;
    this.timer = setInterval(() => {
      const [, name] = /^=(\w*)\n/.exec(read()) ?? [];
      if (name !== undefined) this.deliver(name || undefined);
    }, POLL_MS).unref();
  }

  /** It goes on looking, since a program that is still starting has no handler yet. */
  deliver(name: string | undefined, root?: number): void {
    clearInterval(this.timer);
    tolerate(() => writeFileSync(this.stopFile, "", { flag: "a" }));
    if (name === undefined) return;
    // With no /proc, nothing tells who has a handler.
    if (root && !hasProcessTable()) return void signalPid(root, `SIG${name}` as NodeJS.Signals);
    // With no descriptor to spare, the next look does it.
    const look = (): void => tolerate(() => this.signalHandlers(name, root));
    look();
    this.timer = setInterval(look, POLL_MS).unref();
  }

  get hasReachedAny(): boolean {
    return this.told.size > 0;
  }

  /** On the first node, once the command has ended. */
  remove(): void {
    clearInterval(this.timer);
    tolerate(() => rmSync(this.directory, { recursive: true, force: true }));
  }

  private signalHandlers(name: string, root: number | undefined): void {
    for (const pid of handlersOf(name, processesOfAttempt(this.stopFile, root), this.told)) {
      if (!this.told.has(pid) && this.claim(pid)) signalPid(pid, `SIG${name}` as NodeJS.Signals);
      this.told.add(pid);
    }
  }

  /** Two of allot's processes may both see it. */
  private claim(pid: number): boolean {
    const { boot, start } = identify(pid);
    try {
      writeFileSync(join(this.directory, `${boot}-${pid}-${start}`), "", { flag: "wx" });
      return true;
    } catch (error) {
      return errno(error) !== "EEXIST";
    }
  }
}
