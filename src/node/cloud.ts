import type { Host } from "../host/types.js";

export interface Cloud {
  provider: "aws" | "gcp" | "azure" | "oracle" | "alibaba" | "digitalocean" | "hetzner";
  /** Such as `p5.48xlarge`; only AWS puts it in the firmware tables. */
  instanceType: string | null;
  /** Variables worth setting for NCCL here. allot never sets them. */
  suggestedEnv: Record<string, string>;
}

const SIGNS: [Cloud["provider"], string, RegExp][] = [
  ["aws", "sys_vendor", /^Amazon EC2/],
  ["aws", "bios_version", /amazon/i],
  ["gcp", "product_name", /^Google Compute Engine/],
  // Hyper-V on a desktop has Azure's vendor name too, but not its asset tag.
  ["azure", "chassis_asset_tag", /^7783-7084-3265-9085-8269-3286-77/],
  ["oracle", "chassis_asset_tag", /^OracleCloud\.com/],
  ["alibaba", "sys_vendor", /^Alibaba Cloud/],
  ["digitalocean", "sys_vendor", /^DigitalOcean/],
  ["hetzner", "sys_vendor", /^Hetzner/],
];

/** From the firmware's DMI files alone: no metadata service is asked. */
export function findCloud(host: Host): Cloud | null {
  const dmi = (name: string): string =>
    (host.read(`/sys/class/dmi/id/${name}`) ?? host.read(`/sys/devices/virtual/dmi/id/${name}`) ?? "").trim();
  const provider = SIGNS.find(([, name, pattern]) => pattern.test(dmi(name)))?.[0];
  if (!provider) return null;
  if (provider !== "aws") return { provider, instanceType: null, suggestedEnv: {} };
  const instanceType = /^[\w-]+\.[\w-]+$/.exec(dmi("product_name"))?.[0] ?? null;
  const suggestedEnv: Record<string, string> = hasEfa(host) ? { FI_PROVIDER: "efa" } : {};
  // Asking for RDMA on an adapter without it aborts the program.
  if (suggestedEnv.FI_PROVIDER && /^p(4de?|5|6)/.test(instanceType ?? ""))
    suggestedEnv.FI_EFA_USE_DEVICE_RDMA = "1";
  if (suggestedEnv.FI_PROVIDER) suggestedEnv.NCCL_SOCKET_IFNAME = "^lo,docker";
  return { provider, instanceType, suggestedEnv };
}

function hasEfa(host: Host): boolean {
  return host
    .list("/sys/class/infiniband")
    .some(
      (name) =>
        name.startsWith("efa") ||
        /^DRIVER=efa$/m.test(host.read(`/sys/class/infiniband/${name}/device/uevent`) ?? ""),
    );
}
