// docs/submit.md says what was checked, and against what.

import { parseWhole } from "../../units/numbers.js";
import { NETWORK_FAILURE } from "../kit/client.js";
import type { BatchControl, JobState, Report, Site, Target } from "../kit/control.js";
import { ask, lastValue, respell } from "../kit/control-steps.js";

const FORMAT =
  "{id.f58}|{status}|{returncode}|{runtime}|{exception.type}|{name}|{annotations.sched.reason_pending}";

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
    [/queue/i, "change --partition"],
    [/duration/i, "change --time"],
    [/bank/i, "change --account"],
    [/unsatisfiable|exceeds policy/i, "ask for fewer nodes, CPUs or GPUs"],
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
  find: async (tag, site) => (await list([], site)).find((report) => report.tag?.endsWith(tag))?.id,
  list,
  async cancel(targets, site) {
    await ask(site, "flux", ["cancel", ...targets.map(({ id }) => id)], /inactive|unknown job/i);
  },
  locate: (env) => ({ id: ascii(env.FLUX_ENCLOSING_ID), index: undefined }),
};

async function list(_jobs: readonly Target[], site: Site): Promise<Report[]> {
  return parseFluxJobs(await ask(site, "flux", ["jobs", "-a", "-n", "--count=0", `--format=${FORMAT}`]));
}

const STATES: Record<string, JobState> = {
  RUN: "running",
  CLEANUP: "running",
  COMPLETED: "completed",
  FAILED: "failed",
  CANCELED: "cancelled",
  TIMEOUT: "timeout",
};

export function parseFluxJobs(text: string): Report[] {
  return text.split("\n").flatMap((line): Report[] => {
    const [id, status, code = "", runtime, exception, ...rest] = line.split("|");
    if (!id || !status) return [];
    const why = rest.pop();
    const state =
      exception === "dependency"
        ? "cancelled"
        : exception === "preempt"
          ? "preempted"
          : (STATES[status] ?? "pending");
    // A signal is negative, and -128 is a job that never ran.
    const signal = /^-(\d\d?)$/.exec(code)?.[1];
    return [
      {
        id: ascii(id) ?? id,
        state,
        reason: state === "pending" ? why || status.toLowerCase() : exception || undefined,
        exitCode: signal ? 128 + Number(signal) : parseWhole(code),
        seconds: Number(runtime) || undefined,
        tag: rest.join("|"),
      },
    ];
  });
}

/** Flux takes a plain f for the ƒ that its ids start with. */
function ascii(id: string | undefined): string | undefined {
  return id?.replace(/^ƒ/, "f");
}
