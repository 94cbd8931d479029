import type { Host } from "../../host/types.js";
import type { NodeShare } from "../../job/nodes.js";
import type { Env } from "../../units/env.js";
import type { Inherited } from "../inherited-variables.js";
import type { OwnLauncher } from "../launcher-detect.js";
import type { Placement } from "../placement.js";
import type { TaskLayout } from "../task-layout.js";
import type { Launcher, Plan, PlanOptions } from "../types.js";

/** All that is known of one framework. */
export interface Framework {
  /** Outside a scheduler it takes every GPU unless told otherwise. */
  usesGpus: boolean;
  /** Where nobody gave a count. */
  tasksPerNode(node: NodeShare, options: PlanOptions): number;
  /** Its count does not follow the job's or the request's tasks. */
  ignoresJobTasks?: boolean;
  /** Two of its tasks on one card would hang. */
  needsCardEach?: boolean;
  /** All of a node's GPUs stay visible, and each task picks its own. */
  showsAllGpus?: boolean;
  /** The variables through which a user may choose where its tasks meet. */
  rendezvous?: { host: string; port: string }[];
  /** Reserved: a user's value that differs is refused. */
  variables?(placement: Placement, layout: TaskLayout, inherited: Inherited): Record<string, string>;
  /** Where a program of its own starts the tasks. */
  launcher?(context: LauncherContext): LauncherPart | undefined;
  /** Its launcher starts once on each node, whatever the command. */
  perNode?: boolean;
  /** Given a plain command, allot puts the framework's launcher in front of it. */
  suppliesLauncher?: boolean;
  /** Whether a command with this launcher needs the framework, though nobody named it. */
  impliedBy?(launcher: OwnLauncher, nodes: number): boolean;
  /** The words that start its launcher, given the user's from the launcher on. `undefined` leaves them to allot. */
  commandLine?(command: readonly string[], context: CommandContext): readonly string[] | undefined;
}

/** What a framework may use in order to write its launcher's command line. */
export interface CommandContext {
  plan: Plan;
  launcher: Launcher;
  options: PlanOptions;
  ownLauncher: OwnLauncher | undefined;
  headIsHere: boolean;
  host: Host;
  env: Env;
  /** The words that make one of a launcher's processes set itself up and become the command. */
  taskCommand(): string[];
  /** The path of a file with this text, which outlives allot. */
  file(name: string, text: string): string;
  warn(text: string): void;
}

export interface LauncherContext {
  layout: TaskLayout;
  worldSize: number;
  /** The first seat on the node where the launcher runs. */
  placement: Placement;
  options: PlanOptions;
  ownLauncher: OwnLauncher | undefined;
}

export interface LauncherPart extends Omit<Launcher, "env"> {
  variables?: Record<string, string>;
}
