// The one way to start a user's work, to find all that it has started, and to end it.

import { isShortage } from "../errors.js";
import type { ProcStat } from "../units/proc-stat.js";
import { keepingBytes } from "./exec-line.js";
import { randomName } from "./files.js";
import { procFile, statOf } from "./process-id.js";
import { hasProcessTable, type ProcessTable, readProcessTable, withDescendants } from "./process-table.js";
import { reaperKind, servesReaper, signalCommand, withCommands } from "./reaper.js";
import { signalPid } from "./signals.js";
import { type Child, type StartOptions, startProcess } from "./spawn.js";
import { sleep } from "./timers.js";

/** Lists the marks of the trees that a process belongs to, outermost first. */
export const MARK_VARIABLE = "ALLOT_RUN";
/** A process that is stuck in the kernel cannot be killed, and must not keep us for ever. */
const UNKILLABLE_MS = 2000;

/** Some processes, the members of the groups that they lead, and all their descendants. */
export class ProcessTree {
  /** The processes that it was given. */
  readonly roots: number[] = [];
  readonly mark = `${process.pid}-${randomName()}`;
  private groups: number[] = [];
  /** Each member that was ever seen, with its start time: one stays a member when its parent dies. */
  private readonly known = new Map<number, string>();
  /** Those that have had their TERM. A second makes many programs stop saving their work. */
  private readonly told = new Set<number>();
  private bornAt = 0;
  private ending: Promise<void> | undefined;

  /** A `marked` tree's variables carry its mark, so a process that has left both parent and group is found too. */
  constructor(private readonly marked = false) {}

  start(command: readonly string[], options: StartOptions): Child {
    const marks = [options.env[MARK_VARIABLE], this.mark].filter(Boolean).join();
    const { words, env } = keepingBytes(
      command,
      this.marked ? { ...options.env, [MARK_VARIABLE]: marks } : options.env,
    );
    if (this.roots.length === 0) this.bornAt = Date.now();
    const child = startProcess(words, { ...options, env });
    const { pid } = child;
    if (pid === undefined) return child;
    this.adopt(pid, options.ownGroup ?? false);
    return {
      ...child,
      signal: (name) => (reaperKind(statOf(pid)) ? signalCommand(pid, name) : child.signal(name)),
    };
  }

  /** Takes in a process that something else started. */
  adopt(pid: number, leadsGroup: boolean): void {
    this.roots.push(pid);
    this.known.set(pid, statOf(pid)?.start ?? "");
    if (leadsGroup) this.groups.push(pid);
  }

  /** As a terminal would: to each root's group. False if no group is left. */
  signalGroups(signal: NodeJS.Signals | 0): boolean {
    if (signal !== 0 && this.groups.some((leader) => reaperKind(statOf(leader))))
      this.addCommandsGroups(readProcessTable());
    if (signal === "SIGTERM") {
      for (const [pid, { group }] of this.members()) if (this.groups.includes(group)) this.told.add(pid);
    }
    // A group that has gone is forgotten, since its number may be given to someone else.
    this.groups = this.groups.filter((group) => signalPid(-group, signal));
    return this.groups.length > 0;
  }

  /** Under a root that is a reaper, it is the command that leads the group. */
  private addCommandsGroups(table: ProcessTable): void {
    for (const [pid, { group }] of withCommands(table, this.groups))
      if (group === pid && !this.groups.includes(pid)) this.groups.push(pid);
  }

  /** Those that live now. */
  private members(): ProcessTable {
    const table = readProcessTable(Date.now() - this.bornAt < 1000 ? this.roots[0] : undefined);
    this.addCommandsGroups(table);
    const belongs = ([pid, { start, group }]: [number, ProcStat]): boolean =>
      this.known.get(pid) === start || this.groups.includes(group) || (this.marked && this.carriesMark(pid));
    // What starts a session without the mark, as a submission's dispatcher does, means to outlive the tree.
    const follows = (child: ProcStat, parent: ProcStat): boolean =>
      !this.marked || child.session === parent.session;
    const members = withDescendants(
      table,
      [...table].filter(belongs).map(([pid]) => pid),
      follows,
    );
    this.known.clear();
    for (const [pid, { start }] of members) this.known.set(pid, start);
    return members;
  }

  /**
   * One TERM for each member, and KILL for those that outlast the grace. Resolves when all have gone.
   * With `rootsTold`, the roots have been asked to end in some other way. A later call joins the first.
   */
  end(graceMs: number, { rootsTold = false } = {}): Promise<void> {
    if (rootsTold && !this.ending) for (const root of this.roots) this.told.add(root);
    this.ending ??= this.endBy(Date.now() + graceMs);
    return this.ending;
  }

  private async endBy(deadline: number): Promise<void> {
    for (let pause = 1; Date.now() < deadline + UNKILLABLE_MS; pause = Math.min(50, pause * 2)) {
      this.signalGroups(0);
      const late = Date.now() >= deadline;
      const anyLeft = hasProcessTable() ? this.endMembersIfSeen(late) : this.endRoots(late);
      if (!anyLeft) return;
      await sleep(late ? 50 : pause);
    }
  }

  /** With no descriptor to spare, /proc cannot be read. */
  private endMembersIfSeen(late: boolean): boolean {
    try {
      return this.endMembers(late);
    } catch (error) {
      if (isShortage(error)) return this.endRoots(late);
      throw error;
    }
  }

  /** A child in a group of its own, as a launcher's task is, is its parent's to tell while that lives. A reaper tells no one. */
  private endMembers(late: boolean): boolean {
    const members = this.members();
    if (late) {
      // A reaper goes last, so that it can write down the end of its command.
      const work = [...members].filter(([, stat]) => !servesReaper(stat));
      for (const [pid] of work.length > 0 ? work : members) signalPid(pid, "SIGKILL");
    }
    // An item's reaper may have started its command, or adopted an orphan, since its own TERM.
    const isOnItsOwn = (parent: number): boolean =>
      !members.has(parent) || (this.told.has(parent) && reaperKind(members.get(parent)) === "item");
    const topmost = [...members].filter(
      ([pid, { parent }]) => !late && isOnItsOwn(parent) && !this.told.has(pid),
    );
    const due = withDescendants(
      members,
      topmost.map(([pid]) => pid),
      (child, parent) => child.group === parent.group || reaperKind(parent) !== undefined,
    );
    for (const [pid, { state }] of due) {
      this.terminate(pid);
      if (state === "T") signalPid(pid, "SIGCONT");
    }
    return members.size > 0;
  }

  /** With no /proc, only the roots and their groups can be reached. */
  private endRoots(late: boolean): boolean {
    const living = this.roots.filter((pid) => this.groups.includes(pid) || signalPid(pid, 0));
    for (const pid of living) {
      const target = this.groups.includes(pid) ? -pid : pid;
      if (late) signalPid(target, "SIGKILL");
      else this.terminate(pid, target);
    }
    return living.length > 0;
  }

  private terminate(pid: number, target = pid): void {
    if (!this.told.has(pid)) signalPid(target, "SIGTERM");
    this.told.add(pid);
  }

  private carriesMark(pid: number): boolean {
    return procFile(pid, "environ").includes(this.mark);
  }
}
