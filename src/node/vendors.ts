import type { Host } from "../host/types.js";
import { amd } from "./amd/survey.js";
import { type GpuVendor, type Survey, type Vendor, visibleIn } from "./gpu.js";
import { intel } from "./intel/survey.js";
import { nvidia } from "./nvidia/survey.js";

export const VENDORS: Record<GpuVendor, Vendor> = { nvidia, amd, intel };

/** Every vendor that has cards here. */
export function surveyAll(host: Host, detail: boolean): Survey[] {
  return Object.values(VENDORS).flatMap((vendor) => surveyOf(vendor, host, detail) ?? []);
}

/**
 * The vendor that a job computes on, since one program does not span two: the first with a real card
 * that can be opened. A container sees the driver's files of every vendor on its host.
 */
export function surveyFirst(host: Host, detail: boolean): Survey | undefined {
  const others: Survey[] = [];
  for (const vendor of Object.values(VENDORS)) {
    const survey = surveyOf(vendor, host, detail);
    if (survey?.uncounted || survey?.reachable.some(({ displayChip }) => !displayChip)) return survey;
    if (survey?.cards.length) others.push(survey);
  }
  return others.find(({ reachable }) => reachable.length > 0) ?? others[0];
}

function surveyOf(vendor: Vendor, host: Host, detail: boolean): Survey | undefined {
  const survey = vendor.survey(host, detail);
  // A display chip that is alone, or that a mask singles out, is the card that the user means.
  if (!survey || visibleIn(survey).every(({ displayChip }) => displayChip)) return survey;
  for (const { card, displayChip } of survey.reachable) {
    if (card && displayChip) card.unusable ??= "it is a display chip beside a real card";
  }
  return survey;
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
