// docs/tested.md says what was checked, and against what.

import { NETWORK_FAILURE } from "../kit/client.js";
import type { BatchControl, JobState, Report, Site, Target } from "../kit/control.js";
import { ask, jsonFrom, lastValue, respell } from "../kit/control-steps.js";

export const fluxControl: BatchControl = {
  kind: "batch",
  client: "flux",
  setUp: ({ variable, systemFile }) => variable("FLUX_URI") ?? systemFile("/run/flux/local"),
  // Its clients pass on the socket's own error.
  unreachable: NETWORK_FAILURE,
  jobVariables: () => /^FLUX_(JOB_|TASK_|ENCLOSING_ID$|KVS_NAMESPACE$|PMI_)/,
  siteVariables: /^FLUX_URI$/,
  variablesBy: "client",
  waitsFor: "success",
  firstIndex: 1,
  hints: [
    [/duration/i, "change --time"],
    [/unsatisfiable|exceeds policy/i, "ask for fewer nodes, CPUs or GPUs"],
    [/queue|submission to .* is disabled/i, "change --partition"],
    [/bank/i, "change --account"],
  ],
  ownOptions(extras) {
    const path = (key: string): string | undefined =>
      respell(lastValue(extras, key), [/\{\{(job)?id[.\w]*\}\}/g, "{id}"], [/\{\{name\}\}/g, "{name}"]);
    return {
      drop: ["output", "error", "cwd", "quiet"],
      output: path("output"),
      errors: path("error"),
      cwd: lastValue(extras, "cwd"),
    };
  },
  // The name is the one text of ours that its listing shows.
  name: (own = "allot", tag) => `${own}-${tag}`,
  async outerSite(env, site) {
    if (!env.FLUX_ENCLOSING_ID) return undefined;
    return { FLUX_URI: (await ask(site, "flux", ["--root", "getattr", "local-uri"])).trim() };
  },
  // Flux has no arrays: it is built to take many jobs.
  arrayLimit: async () => 1,
  submitCall({ rendering, script, log, cwd, afterSuccess, afterEnd }) {
    const args = [
      ...["batch", ...(rendering.args ?? []), `--cwd=${cwd}`, `--output=${log}-0.log`],
      ...afterSuccess.map(({ id }) => `--dependency=afterok:${id}`),
      ...afterEnd.map(({ id }) => `--dependency=afterany:${id}`),
    ];
    return { command: "flux", args: [...args, script] };
  },
  idIn: (stdout) => ascii(/^[fƒ]\w+\s*$/m.exec(stdout)?.[0].trim()),
  ownId: (typed) => (/^ƒ\w+$/.test(typed) ? { id: `f${typed.slice(1)}`, index: undefined } : undefined),
  find: async (tag, site) => (await list([], site)).find((report) => report.tag?.endsWith(tag))?.id,
  list,
  async cancel(targets, site) {
    await ask(site, "flux", ["cancel", ...targets.map(({ id }) => id)], /inactive|unknown job/i);
  },
  locate: (env) => ({ id: ascii(env.FLUX_ENCLOSING_ID), index: undefined }),
};

async function list(_jobs: readonly Target[], site: Site): Promise<Report[]> {
  return parseFluxJobs(await ask(site, "flux", ["jobs", "-a", "--count=0", "--json"]));
}

const STATES: Record<string, JobState> = {
  RUN: "running",
  CLEANUP: "running",
  COMPLETED: "completed",
  FAILED: "failed",
  CANCELED: "cancelled",
  TIMEOUT: "timeout",
};

/** Exceptions that leave a job FAILED through no fault of its own. */
const EXCEPTIONS: Record<string, JobState> = { dependency: "cancelled", preempt: "preempted" };

/** What `flux jobs --json` has of a job. It leaves out what does not apply. */
interface FluxJob {
  jobid: string;
  status: string;
  name?: string;
  returncode?: number;
  runtime?: number;
  urgency?: number;
  dependencies?: string[];
  exception?: { type?: string; note?: string };
  annotations?: { sched?: { reason_pending?: string; t_estimate?: number } };
}

export function parseFluxJobs(text: string): Report[] {
  return jsonFrom<{ jobs: FluxJob[] }>("flux jobs", text).jobs.map((job): Report => {
    const { jobid, returncode, runtime, exception: { type = "", note } = {} } = job;
    const state = EXCEPTIONS[type] ?? STATES[job.status] ?? "pending";
    // A job that never ran has a return code too. A signal's is negative.
    const code = runtime ? returncode : undefined;
    return {
      id: ascii(jobid) ?? jobid,
      state,
      reason: state === "pending" ? whyPending(job) : state === "timeout" ? undefined : note || undefined,
      expectedStartAt: Math.round((job.annotations?.sched?.t_estimate ?? 0) * 1000) || undefined,
      exitCode: code !== undefined && code < 0 ? 128 - code : code,
      seconds: runtime || undefined,
      tag: job.name ?? "",
    };
  });
}

function whyPending({ urgency, dependencies = [], annotations }: FluxJob): string | undefined {
  if (urgency === 0) return "held";
  if (dependencies.length > 0) return `waiting for ${dependencies.join(", ")}`;
  return annotations?.sched?.reason_pending;
}

/** Flux takes a plain f for the ƒ that its ids start with. */
function ascii(id: string | undefined): string | undefined {
  return id?.replace(/^ƒ/, "f");
}
