// What only the cluster's events tell: why no pod is made, why a volume is not mounted, and what became of a pod
// that is gone. They are kept for an hour, and not every user may read them.

import type { Report, Site } from "../kit/control.js";
import { jsonFrom } from "../kit/control-steps.js";
import { VAGUE_REASONS } from "./control-output.js";
import { kubectl } from "./kubectl.js";

interface ClusterEvent {
  reason?: string;
  message?: string;
  involvedObject: { name?: string };
  metadata: { creationTimestamp?: string };
  lastTimestamp?: string;
}

/** A call is made only where a report needs it. */
export async function addEvents(reports: readonly Report[], site: Site): Promise<void> {
  const waiting = reports.filter(
    ({ reason = "" }) => reason === VAGUE_REASONS.noPod || reason.endsWith(VAGUE_REASONS.notStarted),
  );
  const unmet = reports.filter(({ reason }) => reason === VAGUE_REASONS.letGo);
  const warnings = waiting.length + unmet.length > 0 ? await eventsOf("type=Warning", site) : [];
  for (const report of waiting) {
    const names = report.reason === VAGUE_REASONS.noPod ? [report.id] : report.pods?.map(({ name }) => name);
    const event = warnings.findLast(
      ({ reason, involvedObject }) =>
        reason !== "FailedScheduling" && names?.includes(involvedObject.name ?? ""),
    );
    if (event) report.reason = `${event.reason}: ${event.message?.trim()}`;
  }
  for (const report of unmet) {
    const started =
      report.pods?.flatMap(({ name, told, isBeingDeleted }) => (told && !isBeingDeleted ? name : [])) ?? [];
    const event = warnings.findLast(({ reason, message = "", involvedObject: { name = "" } }) =>
      name === report.id
        ? reason === "FailedCreate"
        : name.startsWith(`${report.id}-`) && !started.includes(name) && !/deleting pod/.test(message),
    );
    report.obstacle = event?.message?.trim();
  }

  const gone = reports.filter(({ reason, pods }) => reason === VAGUE_REASONS.podGone && !pods?.length);
  const stops = gone.length > 0 ? await eventsOf("reason=Killing", site) : [];
  for (const report of gone) {
    const start = report.index === undefined ? `${report.id}-` : `${report.id}-${report.index}-`;
    if (stops.some(({ involvedObject }) => involvedObject.name?.startsWith(start)))
      Object.assign(report, { state: "preempted", reason: "its pod was evicted or deleted" });
  }
}

/** The oldest first. */
async function eventsOf(selector: string, site: Site): Promise<ClusterEvent[]> {
  const when = (event: ClusterEvent): string => event.lastTimestamp ?? event.metadata.creationTimestamp ?? "";
  try {
    const text = await kubectl(site, ["get", "events", `--field-selector=${selector}`, "-o", "json"]);
    const { items = [] } = jsonFrom<{ items?: ClusterEvent[] }>("kubectl", text);
    return items.sort((a, b) => when(a).localeCompare(when(b)));
  } catch {
    site.signal?.throwIfAborted();
    return [];
  }
}
