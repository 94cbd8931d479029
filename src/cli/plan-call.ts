import { getJob } from "../job/job.js";
import { plan } from "../plan/plan.js";
import type { Plan } from "../plan/types.js";
import type { Call } from "./command.js";
import { fileRequest, planOptions } from "./flags/plan.js";

/** The plan that a `plan` or `env` call asks for. */
export async function planOf(call: Call): Promise<Plan> {
  // With no job to narrow, flags that describe nodes can only describe a request.
  const describesNodes = ["nodes", "cpus-per-node", "gpus-per-node"].some(call.has);
  const imagined = describesNodes && getJob({ env: call.env }).scheduler === "local" ? {} : undefined;
  return plan({ ...planOptions(call), request: (await fileRequest(call)) ?? imagined });
}
