import { variable, warn } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { MAX_HOSTS } from "../../units/host-list.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import type { Allocation, Detector } from "../kit/detect.js";
import { operatorJob } from "./detect-operator.js";

export const kubernetesDetector: Detector = {
  present: (host) => Boolean(host.env("KUBERNETES_SERVICE_HOST")),
  detect: (host, hostname) => ({ ...detect(host, hostname), onEachNode: true }),
};

// A pod's limits are its cgroup's. It is told its index, but only the manifest can tell it how many pods there are.
function detect(host: Host, hostname: string): Allocation {
  warnOfNoLimit(host);
  const index = variable(host, "JOB_COMPLETION_INDEX", parseWhole);
  const stem =
    index !== undefined && hostname.endsWith(`-${index}`)
      ? hostname.slice(0, hostname.lastIndexOf("-"))
      : undefined;
  const name = host.env("ALLOT_JOB_NAME") || stem;
  const nodes =
    variable(host, "ALLOT_NODES", (text) => (Number(text) <= MAX_HOSTS ? parsePositive(text) : undefined)) ??
    1;
  if (nodes === 1) {
    const ofOperator = operatorJob(host, { stem, subdomain: () => subdomainOf(host, hostname) });
    return ofOperator?.hosts ? ofOperator : { id: name, name, arrayIndex: index, ...ofOperator };
  }
  if (index === undefined || index >= nodes || !name) {
    warn(
      host,
      `ALLOT_NODES is ${nodes}, but this is not one of that many pods of an Indexed Job; passed over`,
    );
    return { id: name, name };
  }
  const subdomain = host.env("ALLOT_SUBDOMAIN") ?? subdomainOf(host, hostname);
  const hosts = Array.from({ length: nodes }, (_, at) => `${name}-${at}${subdomain ? `.${subdomain}` : ""}`);
  return { id: name, name, hosts, host: hosts[index] };
}

/** A request for CPUs is only a weight. The lowest is that of a pod that made none. */
function warnOfNoLimit(host: Host): void {
  const read = (name: string): string | undefined => host.read(`/sys/fs/cgroup/${name}`)?.trim();
  const hasOnlyWeight = read("cpu.max")?.startsWith("max")
    ? Number(read("cpu.weight")) > 1
    : read("cpu/cpu.cfs_quota_us") === "-1" && Number(read("cpu/cpu.shares")) > 2;
  if (!hasOnlyWeight) return;
  // A pod that has CPUs to itself needs no quota.
  const own = read("cpuset.cpus.effective") ?? read("cpuset/cpuset.cpus");
  if (own === undefined || own === host.read("/sys/devices/system/cpu/online")?.trim())
    warn(
      host,
      "this pod requests CPUs but has no limit, so it counts all of its node's; add resources.limits",
    );
}

/** The kubelet writes HOSTNAME.SUBDOMAIN.NAMESPACE.svc… into the pod's hosts file. */
function subdomainOf(host: Host, hostname: string): string | undefined {
  const names = host.read("/etc/hosts")?.split(/\s+/);
  return names?.find((name) => name.startsWith(`${hostname}.`) && name.includes(".svc"))?.split(".")[1];
}
