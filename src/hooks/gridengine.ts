// The prolog and the epilog. They run as root, and nothing but their settings steers them.

import { appendFileSync, chmodSync, chownSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { AllotError } from "../errors.js";
import { openHost } from "../host/host.js";
import { detect } from "../job/job.js";
import { showOnly } from "../lease/devices.js";
import { takeLease } from "../lease/take.js";
import { leaseDirectory, prepareDirectory } from "../lease/tickets/directory.js";
import { TICKET_NAME } from "../lease/tickets/format.js";
import { removeTicket } from "../lease/tickets/read-tickets.js";
import { isNoAnswer } from "../schedulers/kit/client.js";
import type { Variables } from "../units/env.js";
import { readDemand } from "./demand.js";
import { type Hook, type HookSettings, readSettings } from "./settings.js";
import { findShepherd, type Shepherd } from "./shepherd.js";

const REQUEUE = 99;
const JOB_ERROR = 100;
/** In the spool directory: the ticket's id, for the epilog. */
const RECORD = "allot_lease";

/** Returns warnings. */
export async function runHook(hook: Hook, dir: string): Promise<string[]> {
  const settings = readSettings(dir);
  if (!settings)
    throw new AllotError("not-found", `${dir}/settings.json is missing`, { hint: "install the hooks again" });
  return (hook === "prolog" ? prolog : epilog)(findShepherd(), settings);
}

/** Any other status stops the queue for everyone, and any failure of an epilog runs the job again. */
export function statusAfter(hook: Hook, error: unknown): number {
  if (hook === "epilog") return 0;
  return isNoAnswer(error) || (error instanceof AllotError && error.code === "busy") ? REQUEUE : JOB_ERROR;
}

async function prolog(shepherd: Shepherd, { consumable, env }: HookSettings): Promise<string[]> {
  const { pid, spool, jobId, taskId } = shepherd;
  const { gpus, owner, name } = await readDemand(shepherd, consumable, env);
  const detection = detect(openHost(env), gpus > 0);
  const directory = leaseDirectory(env);
  // `qsub -V` may have brought another lease's variables along.
  const always = { ALLOT_LEASE: null, ALLOT_GPU_MEMORY_BYTES: null, ALLOT_LEASE_DIR: directory };
  if (gpus === 0) {
    setVariables(spool, { ...always, CUDA_VISIBLE_DEVICES: "", ...showOnly([], detection).variables });
    return [];
  }
  if (!detection.devices)
    throw new AllotError("busy", `the GPUs cannot be counted now: ${detection.job.sources.gpus}`);

  // Whoever owned it could end a job's lease.
  prepareDirectory(directory);
  chownSync(directory, 0, 0);
  chmodSync(directory, 0o1777);
  const command = ["gridengine", `${jobId}.${taskId}`, name];
  const held = await takeLease({ gpus }, detection, { env, command, user: owner, wait: false });
  try {
    // The job outlives a shepherd that is killed.
    held.ticket.follow(pid, `${spool}/job_pid`);
    writeFileSync(`${spool}/${RECORD}`, held.id);
    setVariables(spool, { ...always, ...held.variables });
  } catch (error) {
    held.ticket.remove();
    throw error;
  }
  held.close();
  return [...detection.job.warnings, ...held.warnings];
}

function epilog({ spool }: Shepherd, { env }: HookSettings): string[] {
  const id = existsSync(`${spool}/${RECORD}`) ? readFileSync(`${spool}/${RECORD}`, "utf8") : "";
  if (TICKET_NAME.test(id)) removeTicket(`${leaseDirectory(env)}/${id}`);
  return [];
}

/** A later line overrides an earlier one, but none can unset a variable. Latin-1 keeps the job's other bytes as they are. */
function setVariables(spool: string, variables: Variables): void {
  const path = `${spool}/environment`;
  const lines = readFileSync(path, "latin1").split("\n");
  const kept = lines.filter((line) => variables[line.split("=", 1)[0] ?? ""] !== null);
  if (kept.length < lines.length) writeFileSync(path, kept.join("\n"), "latin1");
  const added = Object.entries(variables).filter(([, value]) => value !== null);
  appendFileSync(path, added.map(([name, value]) => `${name}=${value}\n`).join(""));
}
