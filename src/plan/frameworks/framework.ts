import type { NodeShare } from "../../job/nodes.js";
import type { OwnLauncher } from "../launcher-detect.js";
import type { TaskLayout } from "../layout.js";
import type { Placement } from "../placement.js";
import type { Launcher, PlanOptions } from "../types.js";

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
  variables?(placement: Placement, layout: TaskLayout): Record<string, string>;
  /** Where a program of its own starts the tasks. */
  launcher?(context: LauncherContext): LauncherPart | undefined;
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
