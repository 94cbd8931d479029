// The queue of a machine with no scheduler. Each submission has one dispatcher, which takes a lease for
// each item in turn. The leases' line is the queue, so no process serves more than its own submission.
import { openSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { AllotError, messageOf } from "../errors.js";
import { type Env, openHost } from "../host/host.js";
import { type Detection, detect } from "../job/job.js";
import { type LeaseRequest, leaseForRun, type RunLease } from "../lease/for-run.js";
import type { RequestFields } from "../request/fields.js";
import { layoutOf } from "../request/shape.js";
import { parseSignal } from "../request/signal.js";
import { type Start, startOf } from "./dispatch-command.js";
import { ENVIRONMENT_FILE } from "./environment.js";
import { watch } from "./follow.js";
import { identify, signalTo, tolerate } from "./identity.js";
import { storedEntries } from "./items.js";
import { DISPATCH_LOG, DISPATCHER_FILE, type Dispatcher, readJson, type Trace } from "./journal.js";
import { after, launch, type Running } from "./launch.js";
import { writeAtomically } from "./store.js";
import { fill } from "./template.js";
import { gateOf, type Item, type Tracked } from "./tracked.js";

/** Tells a dispatcher to read its notes now. A process that does not listen for it ignores it. */
export const POKE = "SIGURG";
const BEAT_MS = 30_000;
/** For how long a card that the driver showed idle is handed on without asking it again. */
const TRUST_DRIVER_SECONDS = 30;

function leaseRequestOf(request: RequestFields, found: Detection): LeaseRequest & { gpus: number } {
  const { gpusPerNode, cpusPerNode } = layoutOf(request);
  const cpus = request.exclusive ? Math.max(cpusPerNode, found.job.cpus) : cpusPerNode;
  return { gpus: gpusPerNode, gpuType: gpusPerNode > 0 ? request.gpuType : undefined, cpus };
}

/** Runs every item. `tell` is called once the first is in line, so that jobs start in the order of their submission. */
export async function dispatch(job: Tracked, own: Env, tell: () => void): Promise<void> {
  const { record, directory, journal } = job;
  const host = openHost(own);
  const found = detect(
    host,
    record.requests.some((request) => layoutOf(request).gpusPerNode > 0),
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
  const running = new Map<number, Running>();
  /** The items that have not started, by number. */
  const left = new Map(job.items.map((item) => [item.number, item]));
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
  process.on(POKE, heed).on("SIGHUP", heed);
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
    const failed = await passGate(job, () => left.size === 0);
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
    let lease: RunLease | undefined;
    try {
      const command = entryOf ? fill(record.command, entryOf(item.number)) : record.command;
      const wanted = leaseRequestOf(request, found);
      lease = await leaseForRun(wanted, found, {
        env: own,
        command: [`${job.idOf(item.number)}`, ...(record.script ? [record.script] : []), ...command],
        signal: waiting.stop.signal,
        trustDriverSeconds: TRUST_DRIVER_SECONDS,
        onQueued: ready,
        onWait: (message) => presence.say(message.split("\n", 1)[0]),
      });
      if (!left.has(item.number)) continue;
      const start = startOf({ job, host, found, lease, request, cpus: wanted.cpus ?? 1, command, env });
      const each = begin(job, item, start, lease, request);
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

function begin(job: Tracked, item: Item, start: Start, lease: RunLease, request: RequestFields): Running {
  const { record } = job;
  const seconds = job.layoutOf(item).timeSeconds;
  const alone = record.kind === "job";
  const each = launch({
    ...start,
    record,
    id: job.ownId,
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
async function passGate(job: Tracked, isMoot: () => boolean): Promise<string | undefined> {
  const over = new AbortController();
  const decided = (): boolean => {
    const { failed, waiting } = gateOf(job);
    return isMoot() || failed !== undefined || waiting === undefined;
  };
  // If none can be followed, as when its client has gone, none is known to have succeeded.
  await Promise.any(job.after.map((each) => watch(each.job, over.signal, decided))).catch(() => {});
  over.abort();
  const { failed, waiting } = gateOf(job);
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
