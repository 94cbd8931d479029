import { unknownKey } from "../../request/values.js";
import type { Context } from "../kit/render.js";

const MAPS = ["label", "annotation", "env", "nodeSelector"] as const;

/** The plain fields that an extra may set, by the object that they belong to. */
export const SCALARS = {
  job: ["backoffLimit", "suspend", "ttlSecondsAfterFinished"],
  pod: [
    "hostIPC",
    "hostNetwork",
    "runtimeClassName",
    "schedulerName",
    "serviceAccountName",
    "terminationGracePeriodSeconds",
  ],
  container: ["imagePullPolicy", "workingDir"],
};

export type KubernetesExtras = { namespace?: string } & {
  [Key in (typeof MAPS)[number]]?: Record<string, string>;
} & { [Key in keyof typeof SCALARS]?: Record<string, unknown> };

/** Kubernetes has no options, so an extra names a field: `label.team`, `env.MODE`, `serviceAccountName`. */
export function readPodExtras({ extras }: Context): KubernetesExtras {
  const found: KubernetesExtras = {};
  for (const [key, values] of extras) {
    const text = String(Array.isArray(values) ? values.at(-1) : values);
    const map = MAPS.find((name) => key.startsWith(`${name}.`));
    const owner = (["job", "pod", "container"] as const).find((name) => SCALARS[name].includes(key));
    if (key === "namespace") found.namespace = text;
    else if (map) found[map] = { ...found[map], [key.slice(map.length + 1)]: text };
    else if (owner) found[owner] = { ...found[owner], [key]: typed(key, text) };
    else if (key === "imagePullSecrets") {
      found.pod = { ...found.pod, [key]: [values].flat().map((name) => ({ name })) };
    } else {
      const keys = [
        "namespace",
        ...MAPS.map((name) => `${name}.KEY`),
        ...Object.values(SCALARS).flat(),
        "imagePullSecrets",
      ];
      throw unknownKey("extraArgs for Kubernetes", key, keys);
    }
  }
  return found;
}

function typed(key: string, text: string): unknown {
  if (/Limit|Seconds/.test(key) && /^\d+$/.test(text)) return Number(text);
  return /^(suspend|host)/.test(key) && /^(true|false)$/.test(text) ? text === "true" : text;
}
