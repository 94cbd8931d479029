import type { Host } from "../host/host.js";
import type { Variables } from "../units/shell.js";
import { amd } from "./amd/survey.js";
import type { GpuVendor, Survey, Vendor } from "./gpu.js";
import { intel } from "./intel/survey.js";
import { nvidia } from "./nvidia/survey.js";

const VENDORS: Record<GpuVendor, Vendor> = { nvidia, amd, intel };

/** Every vendor that has cards here. */
export function surveyAll(host: Host, detail: boolean): Survey[] {
  return Object.values(VENDORS).flatMap((vendor) => vendor.survey(host, detail) ?? []);
}

/** The vendor that a job computes on: the first with cards. One program does not span two. */
export function surveyFirst(host: Host, detail: boolean): Survey | undefined {
  for (const vendor of Object.values(VENDORS)) {
    const survey = vendor.survey(host, detail);
    if (survey && (survey.cards.length > 0 || survey.uncounted)) return survey;
  }
  return undefined;
}

/** The variables that show a child these device ids and no others. */
export function visibility(vendor: GpuVendor, ids: readonly string[]): Variables {
  return VENDORS[vendor].show(ids);
}
