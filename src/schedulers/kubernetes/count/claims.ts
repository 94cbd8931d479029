import type { Data } from "../../../request/data.js";
import { sum } from "../../../units/numbers.js";
import { GPU_CLASS } from "../devices.js";
import { field, listAt, mapAt, textAt, wholeAt } from "../fields.js";
import { type Manifest, objectLabel, type Workload } from "../manifest.js";

/** A pod's dynamic resource claim. */
export interface DeviceClaim {
  name: string;
  /** `null` if the input does not tell. */
  gpus: number | null;
  reason: string;
  /** The ResourceClaim, if the pod names one: all pods that name it share its devices. */
  shared?: Data;
}

const OTHER_CLASS = /(^|[.-])(compute-domain|imex|tpu|fpga|rdma|nic|net|dranet|sriov\w*|cpu)([.-]|$)/i;

export function claimsOf({ spec, object, label }: Workload, manifest: Manifest): DeviceClaim[] {
  const declared = listAt(spec, "resourceClaims", label);
  const claims = declared.map((entry): DeviceClaim => {
    const name = `claim ${textAt(entry, "name")}`;
    // Before Kubernetes 1.31 the reference lay under `source`.
    const source = { ...mapAt(entry, "source", label), ...entry };
    const template = textAt(source, "resourceClaimTemplateName");
    const [kind, wanted] = template
      ? ["ResourceClaimTemplate", template]
      : ["ResourceClaim", textAt(source, "resourceClaimName")];
    const found = manifest.find(kind, wanted, object);
    const domain = !found && template && domainMaking(template, object, manifest);
    if (domain) return { name, gpus: 0, reason: `a channel of ${objectLabel(domain)}, not a GPU` };
    if (!found) return { name, gpus: null, reason: `${kind}/${wanted} is not in the input` };
    const where = objectLabel(found);
    const requests = listAt(found, template ? "spec.spec.devices.requests" : "spec.devices.requests", where);
    const counts = requests.map((request) => gpusIn(request, where));
    if (counts.length === 0 || counts.includes(null)) {
      return { name, gpus: null, reason: `only the cluster can tell how many GPUs ${where} gives` };
    }
    return {
      name,
      gpus: sum(counts as number[]),
      reason: `by ${where}`,
      shared: template ? undefined : found,
    };
  });
  const used = [...listAt(spec, "initContainers", label), ...listAt(spec, "containers", label)]
    .flatMap((container) => listAt(container, "resources.claims", label))
    .map((claim) => textAt(claim, "name"));
  for (const name of new Set(used)) {
    if (declared.some((entry) => textAt(entry, "name") === name)) continue;
    claims.push({
      name: `claim ${name}`,
      gpus: null,
      reason: "no entry of resourceClaims in the input defines it",
    });
  }
  return claims;
}

/** NVIDIA's ComputeDomain makes the templates that it names, which link GPUs and give none. */
function domainMaking(template: string, from: Data, manifest: Manifest): Data | undefined {
  return manifest.objects.find((object) => {
    if (object.kind !== "ComputeDomain") return false;
    const isInReach = manifest.find("ComputeDomain", textAt(object, "metadata.name"), from) === object;
    const channels = [field(object, "spec.channel"), ...listAt(object, "spec.channels", objectLabel(object))];
    return (
      isInReach && channels.some((channel) => textAt(channel, "resourceClaimTemplate.name") === template)
    );
  });
}

function gpusIn(request: Data, where: string): number | null {
  const choices = field(request, "firstAvailable") ? listAt(request, "firstAvailable", where) : [request];
  const counts = choices.map((choice) => {
    const asked = { ...choice, ...mapAt(choice, "exactly", where) };
    const deviceClass = textAt(asked, "deviceClassName") ?? "";
    if (!GPU_CLASS.test(deviceClass)) return OTHER_CLASS.test(deviceClass) ? 0 : null;
    return asked.allocationMode === "All" ? null : (wholeAt(asked, "count", where) ?? 1);
  });
  return new Set(counts).size === 1 ? (counts[0] ?? null) : null;
}
