import type { Host } from "../../host/types.js";
import type { Detection } from "../../job/job.js";
import type { HeldLease } from "../../lease/take.js";
import { planJob } from "../../plan/plan.js";
import { parseSignal } from "../../request/signal.js";
import { self } from "../../system/self.js";
import { signalPid } from "../../system/signals.js";
import { startTimer } from "../../system/timers.js";
import { type Env, withVariables } from "../../units/env.js";
import { localRunOptions } from "../backends/local/fit.js";
import { requestOfPart } from "../record/format.js";
import { itemCommand, runWords, type StoredScript } from "../record/item-command.js";
import type { Item, SubmissionState } from "../record/submission.js";
import { type ItemLaunch, type RunningItem, runItem } from "./run-item.js";

/** An item that has its lease. */
export interface GrantedItem {
  submission: SubmissionState;
  item: Item;
  command: string[];
  lease: HeldLease;
}

/** What a dispatcher finds out once, for all of its items. */
export interface Machine {
  host: Host;
  detection: Detection;
  /** The job's variables. */
  env: Env;
  script: StoredScript | undefined;
}

export function startLocalItem(granted: GrantedItem, machine: Machine): RunningItem {
  const { submission, item, lease } = granted;
  const { record } = submission;
  const seconds = submission.shapeOf(item).timeSeconds;
  const running = runItem({
    ...startOf(granted, machine),
    record,
    id: submission.ownId,
    item: item.number,
    apart: lease.share(),
    alone: record.kind === "job",
    seconds,
  });
  const { pid } = running;
  const { signal } = requestOfPart(record, item.part);
  const warning = signal ? parseSignal(signal) : undefined;
  if (pid && seconds && warning && warning.seconds < seconds) {
    const warn = (): void => void signalPid(pid, `SIG${warning.name}` as NodeJS.Signals);
    void running.done.then(startTimer((seconds - warning.seconds) * 1000, warn));
  }
  return running;
}

/** One plain task is planned here, as `allot run` would plan it, since a start of Node for each would slow a sweep. */
function startOf(
  { submission, item, command, lease }: GrantedItem,
  { host, detection, script, env: given }: Machine,
): Pick<ItemLaunch, "words" | "env" | "warnings"> {
  const { record } = submission;
  const env = withVariables(given, lease.variables);
  const options = localRunOptions(record, item.part, detection);
  const { cpus, threads, tasks = 1, framework, bind } = options;
  if (script || (tasks === 1 && !framework && !bind && record.setup.length === 0)) {
    const plan = planJob(
      host,
      detection,
      script ? { cpus, threads } : { ...options, command },
      env,
      lease.devices,
    );
    const [task] = plan.tasks;
    if (task && plan.tasks.length === 1 && !plan.launcher) {
      return {
        words: itemCommand(record, script, [], command),
        env: withVariables(env, task.env),
        warnings: [...lease.warnings, ...plan.warnings],
      };
    }
  }
  const { front, frontEnv } = self();
  return {
    words: itemCommand(record, script, [front, ...runWords(options)], command),
    env: { ...env, ...frontEnv },
    warnings: lease.warnings,
  };
}
