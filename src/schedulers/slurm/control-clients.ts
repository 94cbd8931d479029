// The calls that follow and end jobs, made so that the user's own defaults do not change their answers.

import { parseWhole, rangesOf } from "../../units/numbers.js";
import { rangesText } from "../kit/common-options.js";
import type { Site } from "../kit/control.js";
import { ask } from "../kit/control-steps.js";
import { clustersAt } from "./control-clusters.js";

/** All of the user's jobs, an element to a line: naming one that Slurm has forgotten would fail the whole call. */
export function squeue(site: Site, fields: string): Promise<string> {
  const args = ["-h", "-a", "-r", "-t", "all", "-u", `${process.getuid?.()}`, "-O", fields];
  return ask(plain(site, "SQUEUE_"), "squeue", [...cluster(site), ...args]);
}

export function sacct(site: Site, args: readonly string[]): Promise<string> {
  const own = ["-n", "-P", "-u", `${process.getuid?.()}`, "--noconvert"];
  return ask(plain(site, "SACCT_"), "sacct", [...cluster(site), ...own, ...args]);
}

export async function scancel(site: Site, jobs: readonly string[]): Promise<void> {
  const gone = /invalid job id|already (completing|finished)/i;
  await ask(plain(site, "SCANCEL_"), "scancel", [...cluster(site), ...jobs], gone);
}

/**
 * Gives a waiting element an entry of its own, by a change that changes nothing. Until it has one, its
 * cancellation leaves no entry, and Slurm then starts the jobs that wait for its success.
 */
export async function separateElement(site: Site, element: string): Promise<void> {
  const [name] = await ofWaiting(site, element, "%j");
  if (name) await ask(site, "scontrol", [...cluster(site), "update", `JobId=${element}`, `JobName=${name}`]);
}

export async function releaseJob(site: Site, id: string): Promise<void> {
  const gone = /invalid job id|already finished|no longer pending/i;
  await ask(site, "scontrol", [...cluster(site), "release", id], gone);
}

/** Only the elements that wait are named: from 26.05, Slurm would also take memory away from one that runs. */
export async function updateWaiting(site: Site, id: string, setting: string): Promise<void> {
  const lines = await ofWaiting(site, id, "%K");
  if (lines.length === 0) return;
  const indices = lines.flatMap((line) => parseWhole(line) ?? []).sort((a, b) => a - b);
  const ranges = rangesOf(indices).map(([first, last]) => ({ first, last, step: 1 }));
  const waiting = indices.length > 0 ? `${id}_[${rangesText(ranges)}]` : id;
  // It fails for one that has started since, and still changes the others, for which it says "No error".
  const started = /no longer pending|requires extern step|already finished|: No error$/i;
  await ask(site, "scontrol", [...cluster(site), "update", `JobId=${waiting}`, setting], started);
}

/** A line in this format for a job that waits, or for each of its elements that does. */
async function ofWaiting(site: Site, id: string, format: string): Promise<string[]> {
  const shown = ["-h", "-a", "-r", "-t", "pending", "-j", id, "-o", format];
  const text = await ask(plain(site, "SQUEUE_"), "squeue", [...cluster(site), ...shown]);
  return text.split("\n").filter((line) => line && !line.startsWith("CLUSTER: "));
}

export function slurmConfig(site: Site): Promise<string> {
  return ask(site, "scontrol", [...cluster(site), "show", "config"]);
}

function cluster(site: Site): string[] {
  const clusters = clustersAt(site);
  return clusters ? ["-M", clusters] : [];
}

/** Without the user's filters, such as SQUEUE_PARTITION, which would hide jobs. */
function plain(site: Site, prefix: string): Site {
  const kept = Object.entries(site.env).filter(([name]) => !name.startsWith(prefix));
  // Times come as seconds since 1970, and a list of array elements is not cut short at 64 bytes.
  const formats = { SLURM_TIME_FORMAT: "%s", SLURM_BITSTR_LEN: "0" };
  return { ...site, env: { ...Object.fromEntries(kept), ...formats } };
}
