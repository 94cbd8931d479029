// What a batch scheduler must tell allot, so that a job is warned in time and sent again until it has finished.

import type { RequestFields } from "../../request/fields.js";
import type { Profile } from "../../request/profile.js";
import type { Env } from "../../units/env.js";
import type { ExtraOptions, Site, Target } from "./control.js";
import type { Rendering } from "./render.js";

export interface Finisher {
  /**
   * Who gets the scheduler's own warning. Only one that goes to the batch `script` alone is asked for, since
   * one for `all` processes kills those with no handler.
   */
  warns?: { whom: "script"; earlyBySeconds: number } | { whom: "all" };
  /** Inside a job: its time limit as it is now, which may be the partition's or may have been raised. */
  limitSeconds?(env: Env): Promise<number | undefined>;
  /** Inside a job: how to run a command on these nodes beside their tasks, where no remote shell does. */
  beside?(hosts: readonly string[], env: Env): { words: string[]; env: Env };

  /** The options that hold for the first attempt alone: its array, hold, start time and dependencies. */
  firstOnly: RegExp;
  /** The cap that a script's own array has. */
  arrayCap?(extras: ExtraOptions): number | undefined;
  /** The variables that tell an element of its array, and those of them that have its index. */
  arrayVariables?: { all: RegExp; index: readonly string[] };
  /** The options without which even a small job would be refused, or go elsewhere. */
  placeOptions: RegExp;
  /** It cancels with KILL, so a cancelled job looks like one whose node was lost. */
  cancelsOutright?: boolean;

  /** How to submit on hold, and to release. One that waits for nothing has that in its control. */
  hold?: { add(rendering: Rendering): Rendering; release(target: Target, site: Site): Promise<void> };
  /** The same request, kept off these nodes. */
  avoiding?(rendering: Rendering, nodes: readonly string[]): Rendering;
  /** The node whose failure the end of a job's output tells of. */
  failedNodeIn?(output: string): string | undefined;
  /** A follow-up job's request, where that runs beside the scheduler and starts at once. */
  atServer?(rendering: Rendering): Rendering;
  /** It starts the batch script on each of a job's nodes. */
  startsOnEachNode?: boolean;
  /** What it is asked for memory by, if that limits address space: a program then fails, and is not seen to run out. */
  addressSpaceLimit?(profile: Profile): string | undefined;
  /** Gives the elements of a job that have not started this request's memory. */
  resize?(id: string, request: RequestFields, site: Site): Promise<void>;
  /** Under a cap, the elements that wait are not jobs yet, and `resize` does not reach them. */
  makesCappedLate?: boolean;
  /** Why a job could not submit another, if that can be known ahead. */
  whyNodesCannotSubmit?(site: Site): Promise<string | undefined>;
}

export function withArgs(rendering: Rendering, ...args: string[]): Rendering {
  return { ...rendering, args: [...(rendering.args ?? []), ...args] };
}

/** The 4 of `1-20%4`. */
export function capIn(range: string | undefined): number | undefined {
  return Number(/%(\d+)$/.exec(range ?? "")?.[1]) || undefined;
}
