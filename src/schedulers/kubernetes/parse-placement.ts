import type { Data } from "../../request/data.js";
import type { ExtraValue } from "../../request/extras.js";
import type { MutableRequest } from "../../request/fields.js";
import type { Dialects } from "../../request/profile-format.js";
import { quoted } from "../../units/words.js";
import { field, listAt, mapAt, sortedEntries, textAt } from "./fields.js";
import { QUEUE_LABEL } from "./kueue.js";
import type { Workload } from "./manifest.js";
import { SCALARS } from "./render-extras.js";

/** Labels and annotations that Kubernetes adds to one object, and that would be wrong on the next. */
const GENERATED = /^((batch|kubectl)\.kubernetes\.io\/|(controller-uid|job-name)$)/;

/** Where and how a workload's pods run, and a note of what no request can hold. */
export function placementOf(
  { label, object, spec, parent }: Workload,
  container: Data,
  dialect: Dialects["kubernetes"],
  notes: Set<string>,
): MutableRequest {
  const selector = new Map(
    sortedEntries(mapAt(spec, "nodeSelector", label)).map(([key, value]) => [key, String(value)]),
  );
  const others = [...selector].filter(
    ([key]) => key !== dialect.gpuTypeLabel && key !== dialect.partitionLabel,
  );
  const requeues = listAt(parent, "podFailurePolicy.rules", label).some(
    (rule) =>
      rule.action === "Ignore" &&
      listAt(rule, "onPodConditions", label).some(({ type }) => type === "DisruptionTarget"),
  );
  const secrets = listAt(spec, "imagePullSecrets", label).map(({ name }) => String(name));
  const extras: Data = {
    namespace: textAt(object, "metadata.namespace"),
    ...Object.fromEntries(SCALARS.job.map((key) => [key, field(parent, key)])),
    backoffLimit: field(parent, "backoffLimit") || undefined,
    imagePullSecrets: secrets.length > 0 ? secrets : undefined,
    ...Object.fromEntries(SCALARS.pod.map((key) => [key, field(spec, key)])),
    imagePullPolicy: textAt(container, "imagePullPolicy"),
  };
  const queue =
    dialect.partitionAs === "kueue" ? mapAt(object, "metadata.labels", label)[QUEUE_LABEL] : undefined;
  // A label can choose the job's queue, and an annotation its network.
  for (const kind of ["label", "annotation"]) {
    for (const [key, value] of [
      ...sortedEntries(mapAt(parent, `template.metadata.${kind}s`, label)),
      ...sortedEntries(mapAt(object, `metadata.${kind}s`, label)),
    ]) {
      if (GENERATED.test(key) || (queue && key === QUEUE_LABEL)) continue;
      if (/^[\w./-]{1,240}$/.test(key) && /^[ -~]{1,4096}$/.test(String(value ?? "")))
        extras[`${kind}.${key}`] = String(value);
      else notes.add(`${label}: a request has no place for the ${kind} ${quoted(key)}`);
    }
  }

  // allot writes these two itself: memory for /dev/shm, and a wish to keep a job's pods apart.
  const leftOut = Object.entries({
    volumes: listAt(spec, "volumes", label).some((volume) => field(volume, "emptyDir.medium") !== "Memory"),
    affinity: field(spec, "affinity.nodeAffinity") ?? field(spec, "affinity.podAffinity"),
    initContainers: spec.initContainers,
    nodeName: spec.nodeName,
    tolerations: spec.tolerations,
    envFrom: container.envFrom,
  }).flatMap(([key, present]) => (present ? key : []));
  if (leftOut.length > 0) notes.add(`${label}: a request has no place for ${leftOut.join(", ")}`);

  return {
    gpuType: selector.get(dialect.gpuTypeLabel),
    partition: queue ? String(queue) : selector.get(dialect.partitionLabel ?? ""),
    constraint: others.map((pair) => pair.join("=")).join(",") || undefined,
    qos: textAt(spec, "priorityClassName"),
    requeue: requeues || undefined,
    // `Resources` checks each value, and drops those that are unset.
    extraArgs: { kubernetes: extras as Record<string, ExtraValue> },
  };
}
