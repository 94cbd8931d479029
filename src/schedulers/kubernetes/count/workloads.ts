import { type Data, isData, MAX_DEPTH, TOO_DEEP } from "../../../request/data.js";
import { count } from "../../../units/words.js";
import { field, listAt, mapAt, sortedEntries, textAt, wrongField } from "../fields.js";
import { type Manifest, objectLabel, type Workload } from "../manifest.js";
import { BUILT_IN, copiesOf, groupSize } from "./copies.js";
import { missingServingRuntime, servingRuntimeOf, withServingPods } from "./kserve.js";
import { isRuntime, runtimeOf, trainingOf } from "./trainjob.js";

/** Where in an object a value lies. */
interface Place {
  /** What tells its pods from the object's others, such as "workers". */
  role: string;
  parent?: Data;
  /** Of the nearest object around it, since one may wrap another. */
  kind: string;
  depth: number;
}

/** Every object that makes pods, less those that another object in the manifest makes or uses. */
export function workloadsOf(manifest: Manifest, notes: Set<string>): Workload[] {
  const { objects } = manifest;
  const used = new Set(
    objects.map((object) => runtimeOf(object, manifest) ?? servingRuntimeOf(object, manifest)),
  );
  const scalers = autoscalersOf(manifest);
  const all = new Map(
    objects.map((object) => [
      object,
      used.has(object) ? [] : partsOf(object, scalers.get(object), manifest, notes),
    ]),
  );
  const owned = objects.filter((object) =>
    listAt(object, "metadata.ownerReferences", objectLabel(object)).some((reference) => {
      const owner = manifest.find(String(reference.kind), textAt(reference, "name"), object);
      return owner && owner !== object && all.get(owner)?.length && all.get(object)?.length;
    }),
  );
  for (const object of owned) all.delete(object);
  if (owned.length > 0)
    notes.add(`${count(owned.length, "object")} made by others in the input: not counted twice`);
  return [...all.values()].flat();
}

/** The bounds that a HorizontalPodAutoscaler or KEDA's ScaledObject sets, by the object that it scales. */
function autoscalersOf(manifest: Manifest): Map<Data | undefined, Data> {
  const scalers = manifest.objects.filter((object) => field(object, "spec.scaleTargetRef"));
  return new Map(
    scalers.map((scaler) => {
      const spec = mapAt(scaler, "spec", objectLabel(scaler));
      const kind = textAt(spec, "scaleTargetRef.kind") ?? "Deployment";
      const minReplicas = spec.minReplicas ?? spec.minReplicaCount;
      const maxReplicas = spec.maxReplicas ?? spec.maxReplicaCount;
      return [manifest.find(kind, textAt(spec, "scaleTargetRef.name"), scaler), { minReplicas, maxReplicas }];
    }),
  );
}

function partsOf(object: Data, bounds: Data | undefined, manifest: Manifest, notes: Set<string>): Workload[] {
  const label = objectLabel(object);
  if (object.kind === "TrainJob" || isRuntime(object)) {
    const { nodes, others } = trainingOf(object, manifest, notes);
    return [nodes, ...templatesIn({ others }, object, notes)];
  }
  const scaled = bounds ? { ...object, spec: { ...mapAt(object, "spec", label), ...bounds } } : object;
  const parts = templatesIn(withServingPods(scaled, manifest), object, notes);
  for (const part of parts) {
    if (object.kind === "DaemonSet") part.podsUnknown = "it has a pod on every node";
    if (part.label.endsWith(", predictor")) part.missingRuntime = missingServingRuntime(object, manifest);
  }
  if (parts.length === 0 && BUILT_IN.test(String(object.kind))) {
    throw wrongField(label, "it has no list of containers", "check the indentation under spec");
  }
  return parts.length === 1 ? parts.map((part) => ({ ...part, label })) : parts;
}

/** Finds pod templates wherever they lie, so that no list of kinds is needed, and multiplies the counts above each. */
function templatesIn(root: Data, object: Data, notes: Set<string>): Workload[] {
  const where = objectLabel(object);
  const multiply = (parts: Workload[], data: Data, kind: string): Workload[] => {
    // Counts are read only above a template: elsewhere `replicas` may be anything.
    if (parts.length === 0) return parts;
    const { copies, mayGrow, unread } = copiesOf(data, kind, where);
    if (mayGrow) notes.add(`${where} is counted as it starts; an autoscaler may add pods`);
    return parts.map((part) => ({
      ...part,
      pods: part.pods * copies,
      podsUnknown: part.podsUnknown ?? (unread && `${unread} may change the number of its pods`),
    }));
  };
  const visit = (value: unknown, place: Place): Workload[] => {
    const { role, parent } = place;
    const depth = place.depth + 1;
    if (place.depth > MAX_DEPTH) throw wrongField(where, TOO_DEEP);
    if (Array.isArray(value)) {
      return value.flatMap((item) =>
        visit(item, { ...place, depth, role: textAt(item, "name") ?? textAt(item, "groupName") ?? role }),
      );
    }
    if (!isData(value)) return [];
    const kind = textAt(value, "kind") ?? place.kind;
    if (Array.isArray(value.containers)) {
      const label = role ? `${where}, ${role}` : where;
      return multiply([{ label, object, pods: 1, spec: value, parent }], value, kind);
    }
    const below = sortedEntries(value).flatMap(([key, child]) => {
      if (typeof child !== "object" || key === "status" || key === "metadata") return [];
      const name = /^(spec|template|jobTemplate|others)$/.test(key) ? role : key;
      const parts = visit(child, { role: name, parent: key === "template" ? value : parent, kind, depth });
      return parts.map((part) => ({ ...part, pods: part.pods * groupSize(value, key, where) }));
    });
    return multiply(below, value, kind);
  };
  return visit(root, { role: "", kind: String(object.kind), depth: 0 });
}
