import { type Data, isData, MAX_DEPTH, TOO_DEEP } from "../../request/data.js";
import { count } from "../../units/words.js";
import { listAt, sortedEntries, textAt, wholeAt, wrongField } from "./fields.js";
import { type Manifest, objectLabel, type Workload } from "./manifest.js";
import { isRuntime, runtimeOf, trainingOf } from "./trainjob.js";

/** Every object that makes pods, less those that another object in the manifest makes or uses. */
export function workloadsOf(manifest: Manifest, notes: Set<string>): Workload[] {
  const { objects } = manifest;
  const used = new Set(objects.map((object) => runtimeOf(object, manifest)));
  const all = new Map(
    objects.map((object) => [object, used.has(object) ? [] : partsOf(object, manifest, notes)]),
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

function partsOf(object: Data, manifest: Manifest, notes: Set<string>): Workload[] {
  const label = objectLabel(object);
  if (object.kind === "TrainJob" || isRuntime(object)) {
    const { nodes, others } = trainingOf(object, manifest, notes);
    return [nodes, ...templatesIn({ others }, object)];
  }
  const parts = templatesIn(object, object);
  if (object.kind === "DaemonSet") notes.add(`${label} has a pod on every node; one is counted`);
  if (
    parts.length === 0 &&
    /^(Pod|Job|CronJob|JobSet|Deployment|(Stateful|Replica|Daemon)Set)$/.test(String(object.kind))
  ) {
    throw wrongField(label, "it has no list of containers", "check the indentation under spec");
  }
  return parts.length === 1 ? parts.map((part) => ({ ...part, label })) : parts;
}

/** Finds pod templates wherever they lie, so that no list of kinds is needed, and multiplies the counts above each. */
function templatesIn(root: Data, object: Data): Workload[] {
  const where = objectLabel(object);
  const found: Workload[] = [];
  const visit = (value: unknown, role: string, parent: Data | undefined, depth: number): void => {
    if (depth > MAX_DEPTH) throw wrongField(where, TOO_DEEP);
    if (Array.isArray(value)) {
      for (const item of value) {
        visit(item, textAt(item, "name") ?? textAt(item, "groupName") ?? role, parent, depth + 1);
      }
    }
    if (!isData(value)) return;
    if (Array.isArray(value.containers)) {
      const label = role ? `${where}, ${role}` : where;
      found.push({ label, object, pods: copiesOf(value, where), spec: value, parent });
      return;
    }
    for (const [key, child] of sortedEntries(value)) {
      if (typeof child !== "object" || key === "status" || key === "metadata") continue;
      const before = found.length;
      const name = /^(spec|template|jobTemplate|others)$/.test(key) ? role : key;
      visit(child, name, key === "template" ? value : parent, depth + 1);
      // Counts are read only above a template: elsewhere `replicas` may be anything.
      for (const part of found.slice(before))
        part.pods *= copiesOf(value, where) * groupSize(value, key, where);
    }
  };
  visit(root, "", undefined, 0);
  return found;
}

function copiesOf(data: Data, where: string): number {
  const whole = (key: string): number | undefined => wholeAt(data, key, where);
  const atOnce = Math.min(whole("parallelism") ?? 1, whole("completions") ?? Infinity);
  return (whole("replicas") ?? 1) * (whole("numOfHosts") ?? 1) * atOnce;
}

/** A LeaderWorkerSet's `size` includes the leader. */
function groupSize(data: Data, key: string, where: string): number {
  if (key !== "workerTemplate") return 1;
  return Math.max(0, (wholeAt(data, "size", where) ?? 1) - (data.leaderTemplate ? 1 : 0));
}
