// Lays pod templates over one another: the profile's patches, a manifest's own, and what allot writes for a request.

import { type Data, isData, put } from "../../request/data.js";
import { field, listAt, mapAt } from "./fields.js";

/** A list whose entries are told apart by one of these is merged by it, as `kubectl patch` does. */
const ENTRY_KEYS = ["mountPath", "devicePath", "name", "containerPort"];
/** Lists that mean something only as a whole. */
const WHOLE_LISTS = ["command", "args"];

/** `over` wins. Maps are merged, and lists are added to. */
export function merged(under: Data, over: Data): Data {
  const result = { ...under };
  for (const [key, value] of Object.entries(over)) {
    const before = Object.hasOwn(under, key) ? under[key] : undefined;
    if (value === undefined) continue;
    if (isData(before) && isData(value)) put(result, key, merged(before, value));
    else if (Array.isArray(before) && Array.isArray(value) && !WHOLE_LISTS.includes(key))
      put(result, key, mergedList(before, value));
    else put(result, key, value);
  }
  return result;
}

function mergedList(under: readonly unknown[], over: readonly unknown[]): unknown[] {
  const result = [...under];
  for (const entry of over) {
    const at = result.findIndex((each) => identityOf(each) === identityOf(entry));
    const before = result[at];
    if (at < 0) result.push(entry);
    // A volume has one source, and a variable one value.
    else
      result[at] =
        isData(before) && isData(entry) && isContainer(before, entry) ? merged(before, entry) : entry;
  }
  return result;
}

function isContainer(...entries: Data[]): boolean {
  return entries.some(
    (entry) => typeof entry.image === "string" || "volumeMounts" in entry || "env" in entry,
  );
}

function identityOf(entry: unknown): string {
  const key = isData(entry) ? ENTRY_KEYS.find((each) => each in entry) : undefined;
  return JSON.stringify(key ? [key, field(entry, key)] : entry);
}

/** A profile's patch has the fields of a pod's spec, or `metadata` and `spec`. Its `main`, or nameless, container is the job's. */
export function patchAsTemplate({ metadata, spec: _spec, ...rest }: Data, main: string): Data {
  const where = "[kubernetes.pod]";
  const spec = merged(mapAt({ spec: _spec }, "spec", where), rest);
  const containers = listAt(spec, "containers", where).map((each) =>
    (each.name ?? "main") === "main" ? { ...each, name: main } : each,
  );
  for (const key of ["volumes", "initContainers", "tolerations", "imagePullSecrets"])
    listAt(spec, key, where);
  for (const container of containers)
    for (const key of ["env", "volumeMounts"]) listAt(container, key, where);
  return { metadata: metadata && mapAt({ metadata }, "metadata", where), spec: { ...spec, containers } };
}

/** What the `restricted` Pod Security level asks of each container, beside a user who is not root. */
export const RESTRICTED_CONTAINER = {
  securityContext: {
    allowPrivilegeEscalation: false,
    capabilities: { drop: ["ALL"] },
  },
};

/** For a pod that names a user other than root: the rest of what `restricted` asks, wherever nothing else is said. */
export function restricted(template: Data, main: string): Data {
  const where = "the pod";
  const container = listAt(template, "spec.containers", where).find(({ name }) => name === main);
  const setting = (key: string): unknown =>
    field(container, `securityContext.${key}`) ?? field(template, `spec.securityContext.${key}`);
  if (!(setting("runAsNonRoot") ?? setting("runAsUser")) || setting("privileged")) return template;
  const isWholePod = field(template, "spec.securityContext.runAsUser");
  const spec = {
    securityContext: {
      ...(isWholePod ? { runAsNonRoot: true } : {}),
      seccompProfile: { type: "RuntimeDefault" },
    },
    containers: [
      merged(
        { name: main, ...RESTRICTED_CONTAINER },
        isWholePod ? {} : { securityContext: { runAsNonRoot: true } },
      ),
    ],
  };
  return merged({ spec }, template);
}
