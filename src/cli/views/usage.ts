// How `allot usage` is shown.

import {
  HOURS,
  type Hours,
  type HoursKey,
  type Totals,
  type UsageReport,
} from "../../submit/follow/usage-totals.js";
import { count } from "../../units/words.js";
import { table } from "../output.js";
import { cutCommand } from "./submission.js";
import { percent } from "./used.js";

const TITLES: Record<HoursKey, string> = {
  cpuHours: "CPU hours",
  memoryGibHours: "memory GiB hours",
  gpuHours: "GPU hours",
};

const BAR_WIDTH = 8;

export function usageTable({ groups, total }: UsageReport, withBars: boolean): string {
  const keys = HOURS.filter((key) => total[key].asked !== null || total[key].leftOut > 0);
  const row = (name: string, totals: Totals): string[] => [
    cutCommand(name, 40),
    `${totals.jobs}`,
    ...keys.map((key) => hoursText(totals[key], withBars)),
  ];
  return table([
    ["NAME", "JOBS", ...keys.map((key) => TITLES[key].toUpperCase())],
    ...groups.map((group) => row(group.name, group)),
    ...(groups.length > 1 ? [row("(all)", total)] : []),
  ]);
}

export function leftOutNotes(total: Totals): string[] {
  const parts = HOURS.filter((key) => total[key].leftOut > 0).map(
    (key) => `${count(total[key].leftOut, "job")} from the ${TITLES[key]}`,
  );
  return parts.length > 0 ? [`left out, since their use is not known in full: ${parts.join(", ")}`] : [];
}

function hoursText({ asked, used, leftOut }: Hours, withBar: boolean): string {
  if (asked === null || used === null) return leftOut > 0 ? "not known" : "-";
  const text = `${amount(used)} of ${amount(asked)}`;
  if (asked === 0) return text;
  const filled = Math.min(BAR_WIDTH, Math.round((BAR_WIDTH * used) / asked));
  const bar = withBar ? `${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ` : "";
  return `${bar}${text} (${percent(used / asked)})`;
}

function amount(hours: number): string {
  if (hours >= 10) return `${Math.round(hours)}`;
  return hours > 0 && hours < 0.01 ? "<0.01" : `${Number(hours.toPrecision(2))}`;
}
