import type { Host } from "../host/types.js";
import { amd } from "./amd/survey.js";
import type { GpuVendor, Survey, Vendor } from "./gpu.js";
import { intel } from "./intel/survey.js";
import { nvidia } from "./nvidia/survey.js";

export const VENDORS: Record<GpuVendor, Vendor> = { nvidia, amd, intel };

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

/** Whether a variable says which cards a process may use, for any vendor. */
export function isMaskVariable(name: string): boolean {
  return Object.values(VENDORS).some(({ maskVariables }) => maskVariables.includes(name));
}

export function isOrderVariable(name: string): boolean {
  return Object.values(VENDORS).some(({ orderVariables = {} }) => Object.hasOwn(orderVariables, name));
}

/** The vendor that a model's or a resource's name gives away. The table's first has the loosest words, so it is tried last. */
export function vendorOf(name: string): GpuVendor | null {
  const words = name.toLowerCase().replace(/[^a-z\d]+/g, " ");
  return (
    (Object.keys(VENDORS) as GpuVendor[]).findLast((vendor) => VENDORS[vendor].modelWords.test(words)) ?? null
  );
}
