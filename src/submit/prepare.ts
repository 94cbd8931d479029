// From what the user asked to a record. Everything that can be refused is refused here, and nothing is written.

import { accessSync, constants, existsSync, realpathSync, statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { AllotError } from "../errors.js";
import type { Env } from "../host/host.js";
import { checkOptions } from "../plan/options.js";
import type { PlanOptions } from "../plan/types.js";
import type { Profile } from "../request/profile.js";
import type { Resources } from "../request/resources.js";
import { fullShapeOf } from "../request/shape.js";
import { onPath } from "../schedulers/find.js";
import type { Control, Site } from "../schedulers/kit/control.js";
import { unsupported } from "../schedulers/kit/render.js";
import { type Rendering, renderFor } from "../schedulers/render.js";
import { controlOf } from "../schedulers/tables/control.js";
import { stateDirectory } from "../system/files.js";
import { identify, readOrEmpty } from "../system/process-id.js";
import type { Scheduler } from "../units/scheduler.js";
import { shellLine } from "../units/shell.js";
import { quoted } from "../units/words.js";
import { refresh } from "./follow/poll.js";
import type { SubmitOptions } from "./options.js";
import { type JobRecord, RECORD_VERSION, rangesOf } from "./record/format.js";
import { randomName } from "./record/store.js";
import { itemsIn, type Selection, select } from "./record/submission.js";
import { basicVariables, callerVariables, checkVariables, pickVariables } from "./record/variables.js";
import { checkLocal, completed, ownOptionsOf, withoutOwn } from "./requests.js";
import { partsOf } from "./split.js";
import type { Sweep } from "./sweep/read.js";
import { fillTemplate, templateFor } from "./sweep/template.js";

/** A submission with its files read and its requests resolved. */
export interface Wish extends Omit<SubmitOptions, "request" | "each" | "file" | "to" | "profile"> {
  command: readonly string[];
  script?: { name: string; text: string };
  sweep?: Sweep;
  /** One for all, or one for each item. */
  requests: Resources[];
  scheduler: Scheduler;
  profile: Profile;
  profileName?: string;
  env: Env;
  notes: string[];
}

export interface PreparedSubmission {
  record: JobRecord;
  wish: Wish;
  state: string;
  control: Control | undefined;
  site: Site;
  /** The caller's variables, as the job is to have them. */
  inherited: Record<string, string>;
  after: Selection[];
  /** The account that the job runs as, if it is not the caller's. */
  standIn: { uid: number; gid: number } | undefined;
  notes: string[];
}

export async function prepare(wish: Wish): Promise<PreparedSubmission> {
  const { scheduler, profile, env, sweep, script, signal, framework, threads } = wish;
  const control = controlOf(scheduler);
  checkWish(wish);
  const notes = [...wish.notes, ...(sweep?.notes ?? [])];
  const command = sweep ? templateFor(wish.command, sweep) : [...wish.command];

  // Items with equal requests go in one array.
  const groups = new Map<string, { request: Resources; items: number[] }>();
  for (const at of sweep?.entries.keys() ?? [0]) {
    const request = wish.requests[at] ?? (wish.requests[0] as Resources);
    const key = wish.requests.length > 1 ? JSON.stringify(request) : "";
    if (!groups.get(key)?.items.push(at + 1)) groups.set(key, { request, items: [at + 1] });
  }
  const sample = sweep?.entries[0] ? fillTemplate(command, sweep.entries[0]) : command;
  const requests = [...groups.values()].map(({ request }) =>
    script ? request : completed(request, wish, sample),
  );
  const own = ownOptionsOf(requests[0] as Resources, scheduler);
  if (sweep && own.indices)
    throw unsupported("the request makes an array already", "leave out either its array option or --each");
  const cwd = directoryOf(wish, own.cwd);
  const renderings = requests.map((request) =>
    renderFor(withoutOwn(request, scheduler), scheduler, profile, { command: ["allot"] }),
  );
  for (const rendering of renderings) notes.push(...rendering.notes);
  if (!control) notes.push(...checkLocal(requests, env));

  const caller = callerVariables(env, scheduler);
  const site: Site = { env: caller, settings: {}, signal };
  // These only read. If they fail, the submission itself will say why.
  const quietly = <Value>(asking: Promise<Value> | undefined): Promise<Value | undefined> =>
    Promise.resolve(asking).catch(() => void signal?.throwIfAborted());
  site.settings = (await quietly(control?.pin?.(renderings[0] as Rendering, profile, site))) ?? {};
  const standIn = process.getuid?.() === 0 ? await quietly(control?.standIn?.(site)) : undefined;

  const maxRunning = wish.maxRunning ?? null;
  let parts: JobRecord["parts"] = [
    {
      request: 0,
      items: rangesOf(own.indices ?? [0]),
      array: Boolean(own.indices),
      maxRunning: null,
      behind: null,
    },
  ];
  if (sweep) {
    const sizes =
      control?.variablesBy === "none"
        ? sweep.entries.map((entry) => Buffer.byteLength(shellLine(fillTemplate(command, entry))))
        : [];
    const longest = sizes.reduce((most, size) => Math.max(most, size + 80), 0);
    const limits = new Map<boolean, number>();
    for (const { nodes } of requests.map(fullShapeOf)) {
      if (limits.has(nodes > 1)) continue;
      limits.set(
        nodes > 1,
        control ? ((await quietly(control.arrayLimit(site, { nodes, longest }))) ?? 1000) : Infinity,
      );
    }
    const each = requests.map((request) => limits.get(fullShapeOf(request).nodes > 1) ?? 1);
    parts = partsOf(
      [...groups.values()].map(({ items }) => items),
      each,
      control ? maxRunning : null,
    );
  }

  const after = await earlierJobs(wish, control);
  const tag = randomName();
  const client = control && onPath(control.client, env);
  const record: JobRecord = {
    version: RECORD_VERSION,
    tag,
    scheduler,
    submittedAt: Date.now(),
    submitter: identify(),
    command,
    script: script?.name ?? null,
    shell: own.shell ?? null,
    cwd,
    output: pathOf(wish.output ?? own.output, cwd, env) ?? (writable(cwd, "allot-ID.out", scheduler) && null),
    errors: pathOf(own.errors, cwd, env) ?? null,
    framework: framework ?? null,
    threads: threads ?? null,
    profile: wish.profileName ?? null,
    setup: profile.setup,
    variables: checkVariables(wish.variables ?? {}),
    cleanEnv: wish.cleanEnv ?? false,
    kind: sweep ? "sweep" : own.indices ? "array" : "job",
    columns: sweep?.columns ?? null,
    maxRunning,
    requests: requests.map((request) => request.toJSON()),
    parts,
    after: after.map(({ submission, item }) => ({
      tag: submission.record.tag,
      id: submission.idOf(item),
      item,
    })),
    site: {
      variables: pickVariables(caller, (name) => Boolean(control?.siteVariables.test(name))),
      clients: client ? resolve(dirname(client)) : null,
      settings: site.settings,
    },
    // The stand-in cannot enter root's home, but it must be able to enter the job's directory.
    spool: standIn ? resolve(cwd, `.allot-${tag}`) : null,
  };
  const inherited = pickVariables(
    wish.cleanEnv ? basicVariables(caller, control) : caller,
    (name) => !own.sets?.includes(name),
  );
  return {
    record,
    wish,
    state: stateDirectory(env),
    control,
    site,
    inherited,
    after,
    standIn,
    notes: [...new Set(notes)],
  };
}

function checkWish({ command, script, sweep, maxRunning, framework, threads, notes }: Wish): void {
  const usage = (message: string, hint: string): AllotError => new AllotError("usage", message, { hint });
  if (!script && !command[0])
    throw usage("submit needs a command", "write allot submit -- COMMAND, or --file job.sh");
  const odd = command.find((word) => word.includes("\0"));
  if (odd !== undefined)
    throw new AllotError("bad-input", `no command can hold a NUL character, as ${quoted(odd)} does`);
  if (maxRunning !== undefined && !sweep) throw usage("--max-running caps a sweep", "add --each FILE");
  checkOptions({ framework, threads } satisfies PlanOptions);
  if (script && (framework || threads)) {
    notes.push(
      "a script runs as it is, so --framework and --threads are left out; write them after allot run in the script",
    );
  }
}

/** As the caller's shell spells it, since an automounter's real path may differ from node to node. */
function directoryOf({ cwd, env }: Wish, own = ""): string {
  const real = (path: string): string => readOrEmpty(() => realpathSync(path));
  const here = readOrEmpty(() => process.cwd());
  const base = env.PWD?.startsWith("/") && real(env.PWD) === here ? env.PWD : here;
  const path = base || cwd?.startsWith("/") ? resolve(base || "/", cwd ?? "", own) : "";
  if (path && statSync(path, { throwIfNoEntry: false })?.isDirectory()) return path;
  throw new AllotError("bad-input", `the job's directory, ${path || "the current one"}, does not exist`, {
    hint: "submit from one that does",
  });
}

/** A directory gets a slash at its end. */
function pathOf(typed: string | undefined, cwd: string, env: Env): string | undefined {
  if (typed === undefined) return undefined;
  if (typed === "") throw new AllotError("usage", "--output needs a file's name");
  if (/^(-|\/dev\/(stdout|stderr|tty|fd\/\d+))$/.test(typed)) {
    throw new AllotError(
      "usage",
      `the output cannot go to ${typed}, since the job does not run in this shell`,
      {
        hint: "name a file, and add --wait to see it here",
      },
    );
  }
  const path = resolve(cwd, typed.replace(/^~(?=\/|$)/, env.HOME ?? "~"));
  const isDirectory =
    typed.endsWith("/") || readOrEmpty(() => (statSync(path).isDirectory() ? path : "")) !== "";
  let nearest = path;
  while (!existsSync(nearest)) nearest = dirname(nearest);
  if (nearest !== path && !statSync(nearest).isDirectory()) {
    throw new AllotError("bad-input", `the output cannot go to ${path}, since ${nearest} is a file`, {
      hint: "give another --output",
    });
  }
  writable(nearest, path);
  return isDirectory ? `${path}/` : path;
}

/** Better to hear of it now than after hours in the queue. */
function writable(existing: string, path: string, scheduler?: Scheduler): true {
  try {
    if (scheduler !== "kubernetes") accessSync(existing, constants.W_OK);
    return true;
  } catch (cause) {
    throw new AllotError(
      "bad-input",
      `the output cannot go to ${path}, since ${existing} cannot be written`,
      {
        hint: "give another place with --output",
        cause,
      },
    );
  }
}

/** The jobs to wait for, less those that have completed already. */
async function earlierJobs(
  { after = [], env, scheduler, signal }: Wish,
  control: Control | undefined,
): Promise<Selection[]> {
  const selections = [after].flat().map((id) => select(String(id), env));
  if (selections.length > 0)
    await refresh(
      selections.map(({ submission }) => submission),
      signal,
    );
  return selections.filter((selection) => {
    const { submission, item } = selection;
    const items = itemsIn(selection).filter(({ outcome }) => outcome.state !== "completed");
    const failed = items.find(({ outcome }) => outcome.state !== "pending" && outcome.state !== "running");
    if (failed) {
      throw new AllotError(
        "failed",
        `${submission.idOf(failed.number)} has ended as ${failed.outcome.state}, so this job would never start`,
        {
          hint: "submit that job again first, or leave out --after",
        },
      );
    }
    if (items.length === 0 || !control || control.waitsFor === "nothing") return items.length > 0;
    if (submission.record.scheduler !== scheduler || items.some(({ part }) => !submission.targetOf(part))) {
      throw unsupported(
        `${scheduler} cannot wait for ${submission.idOf(item)}`,
        `write allot wait ${submission.idOf(item)} && allot submit ...`,
      );
    }
    return true;
  });
}
