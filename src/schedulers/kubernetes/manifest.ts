import { type Data, isData, MAX_DEPTH, TOO_DEEP } from "../../request/data.js";
import { textAt, wrongField } from "./fields.js";

/** A manifest's objects, with every `List` opened. */
export interface Manifest {
  objects: Data[];
  /** The object of this kind and name that `from` can refer to. */
  find(kind: string, name: string | undefined, from: Data): Data | undefined;
}

export function openManifest(documents: readonly unknown[], name: string): Manifest {
  const open = (value: unknown, depth: number): Data[] => {
    if (depth > MAX_DEPTH) throw wrongField(name, TOO_DEEP);
    if (Array.isArray(value)) return value.flatMap((item) => open(item, depth + 1));
    if (!isData(value)) {
      throw wrongField(
        name,
        "it is not a Kubernetes manifest or resource list",
        "write a map, such as nvidia.com/gpu: 2",
      );
    }
    const kind = textAt(value, "kind") ?? "List";
    if (!(kind.endsWith("List") && "items" in value)) return [value];
    // The server leaves the kind out of the items of a NodeList or a PodList.
    return open(value.items ?? [], depth + 1).map((item) =>
      kind === "List" ? item : { kind: kind.slice(0, -4), ...item },
    );
  };
  const objects = open(documents, 0);
  const byName = new Map<string, Data>();
  for (const object of objects) {
    byName.set(`${namespaceOf(object)} ${objectLabel(object)}`, object);
    byName.set(objectLabel(object), object);
  }
  return {
    objects,
    find(kind, wanted, from) {
      const [label, namespace] = [`${kind}/${wanted}`, namespaceOf(from)];
      if (namespace) return byName.get(`${namespace} ${label}`) ?? byName.get(` ${label}`);
      return byName.get(` ${label}`) ?? byName.get(label);
    },
  };
}

/** "Job/train". */
export function objectLabel(object: Data): string {
  const name = textAt(object, "metadata.name") ?? textAt(object, "metadata.generateName");
  return `${textAt(object, "kind") ?? "resources"}${name ? `/${name}` : ""}`;
}

function namespaceOf(object: Data): string {
  return textAt(object, "metadata.namespace") ?? "";
}

/** Pods of one template. */
export interface Workload {
  /** "Job/train", or "JobSet/train, workers" where the object has several. */
  label: string;
  /** The object that it is part of. */
  object: Data;
  /** How many run at once. */
  pods: number;
  /** Why there may be more than that. */
  podsUnknown?: string;
  /** The name of a runtime that it is merged over, and that is not in the input. */
  missingRuntime?: string;
  spec: Data;
  /** The nearest map around the template that has a `template`: a Job's own spec, for one. */
  parent?: Data;
  tasksPerNode?: number;
  /** It has a task for each GPU instead, if it has any. */
  taskPerGpu?: boolean;
}
