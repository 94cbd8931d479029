import { type Data, isData, MAX_DEPTH } from "../../../request/data.js";
import type { Meaning } from "../devices.js";
import { sortedEntries } from "../fields.js";
import type { Manifest } from "../manifest.js";
import { whyUnknownToServing, withServingPods } from "./kserve.js";

/** The fields of a pod that the count reads. */
const COUNTED = /^(containers|initContainers|resources|overhead|resourceClaims)$/;
/** A GPU that is named here is one to be near or to be told of, not one to be given. */
const NO_REQUEST = /labels$|selector$|^(affinity|env|status|managedFields)$/i;
/** Operators' own fields: Spark's `gpu`, and such as `numGpus` or `gpusPerWorker`. */
const GPU_FIELD = /^(num[-_]?)?gpus?([-_]?(count|num|limit|per\w+))?$/i;
/** KServe's dynamic claims, and the shares of KAI and Run:ai. */
const GPU_ANNOTATION = /dra-device-class$|^gpu-(fraction|memory)$/;

/** Why an object may hold GPUs beyond those of its pod templates. Such a count is unknown, not smaller. */
export function whyUncounted(
  object: Data,
  manifest: Manifest,
  meaningOf: (name: string) => Meaning,
): string | undefined {
  // Ray's own fields repeat to Ray what its containers are given.
  const hasOwnFields = !String(object.kind).startsWith("Ray");
  const asks = (holder: string, key: string, value: unknown): boolean => {
    if (holder === "annotations") return GPU_ANNOTATION.test(key);
    if (holder === "resources" && key === "claims") return Array.isArray(value) && value.length > 0;
    if (holder === "limits" || holder === "requests")
      return meaningOf(key).kind === "gpu" && String(value) !== "0";
    if (!hasOwnFields) return false;
    const amount = isData(value) ? (value.quantity ?? value.count) : value;
    return (
      (GPU_FIELD.test(key) || (holder === "resources" && meaningOf(key).kind === "gpu")) && Number(amount) > 0
    );
  };
  const find = (value: unknown, holder: string, depth: number): string | undefined => {
    if (depth > MAX_DEPTH) return undefined;
    if (Array.isArray(value)) return value.map((item) => find(item, "", depth + 1)).find(Boolean);
    if (!isData(value)) return undefined;
    for (const [key, child] of sortedEntries(value)) {
      if (NO_REQUEST.test(key) || (Array.isArray(value.containers) && COUNTED.test(key))) continue;
      if (object.kind === "TrainJob" && key === "resourcesPerNode") continue;
      const found = asks(holder, key, child) ? key : find(child, key, depth + 1);
      if (found) return found;
    }
    return undefined;
  };
  const { metadata, spec } = withServingPods(object, manifest);
  const key = find({ metadata, spec }, "", 0);
  return whyUnknownToServing(object) ?? (key && `it asks for devices outside any container, by ${key}`);
}
