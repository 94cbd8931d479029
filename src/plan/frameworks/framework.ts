import type { NodeShare } from "../../job/nodes.js";
import type { Layout } from "../layout.js";
import type { Seat } from "../seats.js";
import type { Starter } from "../starter.js";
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
  meeting?: { host: string; port: string }[];
  /** Reserved: a user's value that differs is refused. */
  variables?(seat: Seat, layout: Layout): Record<string, string>;
  /** Where a program of its own starts the tasks. */
  launcher?(site: Site): LauncherPart | undefined;
}

export interface Site {
  layout: Layout;
  worldSize: number;
  /** The first seat on the node where the launcher runs. */
  seat: Seat;
  options: PlanOptions;
  starter: Starter | undefined;
}

export interface LauncherPart extends Omit<Launcher, "env"> {
  variables?: Record<string, string>;
}
