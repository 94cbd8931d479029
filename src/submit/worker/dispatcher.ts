// The queue of a machine with no scheduler. Each submission has one dispatcher, which takes a lease for
// each item in turn. The leases' line is the queue, so no process serves more than its own submission.

import { openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../../errors.js";
import { type Env, openHost } from "../../host/host.js";
import { type Detection, detect } from "../../job/job.js";
import type { LeaseRequest } from "../../lease/resolve.js";
import { type HeldLease, takeLease } from "../../lease/take.js";
import type { RequestFields } from "../../request/fields.js";
import { fullShapeOf } from "../../request/shape.js";
import { parseSignal } from "../../request/signal.js";
import { identify, signalTo, tolerate } from "../../system/process-id.js";
import { watch } from "../follow/poll.js";
import { DISPATCH_LOG, DISPATCHER_FILE, type Dispatcher, readJson, type Trace } from "../record/journal.js";
import { writeAtomically } from "../record/store.js";
import { gateOf, type Item, type SubmissionState } from "../record/submission.js";
import { ENVIRONMENT_FILE } from "../record/variables.js";
import { storedEntries } from "../sweep/read.js";
import { fillTemplate } from "../sweep/template.js";
import { type ItemStart, startOf } from "./local-item.js";
import { after, type RunningItem, runItem } from "./run-item.js";

/** Tells a dispatcher to read its notes now. A process that does not listen for it ignores it. */
export const RELOAD_SIGNAL = "SIGURG";
const BEAT_MS = 30_000;
/** For how long a card that the driver showed idle is handed on without asking it again. */
const TRUST_DRIVER_SECONDS = 30;

function leaseRequestOf(request: RequestFields, detection: Detection): LeaseRequest & { gpus: number } {
  const { gpusPerNode, cpusPerNode } = fullShapeOf(request);
  const cpus = request.exclusive ? Math.max(cpusPerNode, detection.job.cpus) : cpusPerNode;
  return { gpus: gpusPerNode, gpuType: gpusPerNode > 0 ? request.gpuType : undefined, cpus };
}

/** Runs every item. `tell` is called once the first is in line, so that jobs start in the order of their submission. */
export async function dispatch(submission: SubmissionState, own: Env, tell: () => void): Promise<void> {
  const { record, directory, journal } = submission;
  const host = openHost(own);
  const detection = detect(
    host,
    record.requests.some((request) => fullShapeOf(request).gpusPerNode > 0),
  );
  const env = { ...readJson<Record<string, string>>(join(directory, ENVIRONMENT_FILE)), ...record.variables };
  const entryOf = record.kind === "sweep" ? storedEntries(directory) : undefined;
  const log = openSync(join(directory, DISPATCH_LOG), "a", 0o600);
  // A full disk must not end the commands that are running.
  const write = (trace: Trace): void => tolerate(() => writeSync(log, `${JSON.stringify(trace)}\n`));
  const refuse = ({ number }: Item, end: Partial<Trace>): void =>
    write({ item: number, at: Date.now(), endedAt: Date.now(), ...end });

  let told = false;
  const ready = (): void => {
    if (!told) tell();
    told = true;
  };
  const presence = announce(directory);
  const running = new Map<number, RunningItem>();
  /** The items that have not started, by number. */
  const left = new Map(submission.items.map((item) => [item.number, item]));
  let waiting: { item: number; stop: AbortController } | undefined;
  let wake = (): void => {};
  let ending: string | undefined;
  let cancels = 0;
  const heed = (): void => {
    tolerate(() => journal.readNotes());
    if (journal.cancelCount === cancels && !ending) return;
    cancels = journal.cancelCount;
    const isCancelled = (item: number): boolean => Boolean(ending ?? journal.cancelOf(item));
    for (const [item, each] of running) if (isCancelled(item)) each.stop("cancelled");
    for (const item of left.values()) {
      if (isCancelled(item.number) && left.delete(item.number))
        refuse(item, { state: "cancelled", reason: ending });
    }
    if (left.size === 0 || (waiting && !left.has(waiting.item))) waiting?.stop.abort();
    wake();
  };
  process.on(RELOAD_SIGNAL, heed).on("SIGHUP", heed);
  process.on("SIGTERM", () => {
    ending = "its dispatcher was told to end";
    heed();
  });
  // A note from another host comes with no signal.
  const listening = setInterval(heed, 2000).unref();
  presence.say(undefined);

  if (record.after.length > 0) {
    presence.say(`waiting for ${record.after.map(({ id }) => id).join(", ")}`);
    ready();
    const failed = await passGate(submission, () => left.size === 0);
    if (failed) ending = `${failed} did not succeed`;
    heed();
  }

  for (const item of left.values()) {
    while (left.has(item.number) && running.size >= (record.maxRunning ?? Infinity)) {
      presence.say(`at most ${record.maxRunning} run at once`);
      await new Promise<void>((resolve) => {
        wake = resolve;
      });
    }
    if (!left.has(item.number)) continue;
    const request = record.requests[record.parts[item.part]?.request ?? 0] ?? {};
    waiting = { item: item.number, stop: new AbortController() };
    let lease: HeldLease | undefined;
    try {
      const command = entryOf ? fillTemplate(record.command, entryOf(item.number)) : record.command;
      const wanted = leaseRequestOf(request, detection);
      lease = await takeLease(wanted, detection, {
        env: own,
        command: [`${submission.idOf(item.number)}`, ...(record.script ? [record.script] : []), ...command],
        signal: waiting.stop.signal,
        trustDriverSeconds: TRUST_DRIVER_SECONDS,
        onQueued: ready,
        onWait: (message) => presence.say(message.split("\n", 1)[0]),
      });
      if (!left.has(item.number)) continue;
      const start = startOf({
        submission,
        host,
        detection,
        lease,
        request,
        cpus: wanted.cpus ?? 1,
        command,
        env,
      });
      const each = begin(submission, item, start, lease, request);
      left.delete(item.number);
      running.set(item.number, each);
      if (each.pid) write(each.trace());
      void each.done.then((end) => {
        write(end);
        running.delete(item.number);
        wake();
      });
    } catch (error) {
      // Whoever submitted it is still listening, and can refuse it as a whole.
      if (!told) throw error;
      const reason =
        error instanceof AllotError && error.hint ? `${error.message}; ${error.hint}` : messageOf(error);
      if (left.delete(item.number)) refuse(item, { state: "failed", exitCode: 125, reason });
    } finally {
      // The command holds it from here on.
      lease?.close();
    }
    // While cards are free nothing above waits, and commands that have ended would not be heard of.
    await new Promise((resolve) => setImmediate(resolve));
  }
  ready();
  await Promise.all([...running.values()].map(({ done }) => done));
  clearInterval(listening);
  presence.end();
  rmSync(join(directory, ENVIRONMENT_FILE), { force: true });
}

function begin(
  submission: SubmissionState,
  item: Item,
  start: ItemStart,
  lease: HeldLease,
  request: RequestFields,
): RunningItem {
  const { record } = submission;
  const seconds = submission.shapeOf(item).timeSeconds;
  const alone = record.kind === "job";
  const each = runItem({
    ...start,
    record,
    id: submission.ownId,
    item: item.number,
    apart: lease.share(),
    alone,
    seconds,
  });
  const { pid } = each;
  if (pid && seconds && request.signal) {
    const warning = parseSignal(request.signal);
    const send = (): void => void signalTo(pid, `SIG${warning.name}` as NodeJS.Signals);
    if (warning.seconds < seconds) void each.done.then(after((seconds - warning.seconds) * 1000, send));
  }
  return each;
}

/** Waits for the jobs that must come first, and gives the one that failed. */
async function passGate(submission: SubmissionState, isMoot: () => boolean): Promise<string | undefined> {
  const over = new AbortController();
  const decided = (): boolean => {
    const { failed, waiting } = gateOf(submission);
    return isMoot() || failed !== undefined || waiting === undefined;
  };
  // If none can be followed, as when its client has gone, none is known to have succeeded.
  await Promise.any(submission.after.map((each) => watch(each.submission, over.signal, decided))).catch(
    () => {},
  );
  over.abort();
  const { failed, waiting } = gateOf(submission);
  return isMoot() ? undefined : (failed ?? waiting);
}

/** Keeps the file by which others know that this dispatcher lives, and what it waits for. */
function announce(directory: string): { say(waiting: string | undefined): void; end(): void } {
  const me: Dispatcher = { ...identify(), at: 0 };
  let timer: NodeJS.Timeout | undefined;
  const write = (): void => {
    me.at = Date.now();
    tolerate(() => writeAtomically(join(directory, DISPATCHER_FILE), JSON.stringify(me)));
    timer = setTimeout(write, BEAT_MS).unref();
  };
  return {
    say(waiting) {
      if (timer && waiting === me.waiting) return;
      me.waiting = waiting;
      clearTimeout(timer);
      write();
    },
    end: () => clearTimeout(timer),
  };
}
