import type { Data } from "../../request/data.js";
import type { ExtraValue } from "../../request/extras.js";
import type { Draft } from "../../request/fields.js";
import type { Dialects } from "../../request/profile-format.js";
import { field, listAt, mapAt, sortedEntries, textAt } from "./fields.js";
import type { Workload } from "./workloads.js";

/** A pod's fields that are kept as Kubernetes' own options. */
const POD_EXTRAS = ["hostIPC", "hostNetwork", "runtimeClassName", "schedulerName", "serviceAccountName"];

/** Where and how a workload's pods run, and a note of what no request can hold. */
export function placementOf(
  { label, object, spec, parent }: Workload,
  container: Data,
  dialect: Dialects["kubernetes"],
  notes: Set<string>,
): Draft {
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
    backoffLimit: field(parent, "backoffLimit") || undefined,
    imagePullSecrets: secrets.length > 0 ? secrets : undefined,
    ...Object.fromEntries(POD_EXTRAS.map((key) => [key, field(spec, key)])),
  };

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
    partition: selector.get(dialect.partitionLabel ?? ""),
    constraint: others.map((pair) => pair.join("=")).join(",") || undefined,
    qos: textAt(spec, "priorityClassName"),
    requeue: requeues || undefined,
    // `Resources` checks each value, and drops those that are unset.
    extraArgs: { kubernetes: extras as Record<string, ExtraValue> },
  };
}
