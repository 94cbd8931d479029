import { unreadable } from "../kit/inventory.js";

/** A queue on one host, as `qstat -f -r -F` lists it. */
export interface Instance {
  queue: string;
  host: string;
  slots: number;
  taken: number;
  states: string;
  /** The lines below its heading: the tightest value of each complex, then its jobs. */
  text: string;
}

export interface RunningJob {
  /** In this instance. */
  slots: number;
  master: boolean;
  /** What it asked for of one complex. */
  asked: string | undefined;
}

const HEADING = /^([^\s@]+)@(\S+) +\S+ +(\d+)\/(\d+)\/(\d+) +\S+ +\S+ *(\S*)/;
const JOB = /^ *\d+ .* \d\d:\d\d:\d\d(?:\.\d+)? +(?:\S+ +)??(\d+)(?: +\d+)? *$/m;

/** Not the XML, which does not say where a job's master is. */
export function parseInstances(listing: string): Instance[] {
  const [top = "", ...blocks] = listing.split(/^-{20,}\n/m);
  if (top.trim() && !top.startsWith("queuename")) throw unreadable("qstat", top.trim());
  return blocks.map((text) => {
    const head = HEADING.exec(text);
    if (!head) throw unreadable("qstat", text);
    const taken = Math.max(Number(head[3]), Number(head[4]));
    return {
      queue: head[1] ?? "",
      host: head[2] ?? "",
      slots: Number(head[5]),
      taken,
      states: head[6] ?? "",
      text,
    };
  });
}

/** A complex's value. `from` is `hc` for what is left of a host's consumable, `qf` for a queue's fixed limit, and so on. */
export function valueIn(
  { text }: Instance,
  name: string | undefined,
): { from: string; text: string } | undefined {
  const at = name === undefined ? -1 : text.indexOf(`:${name}=`);
  if (at < 3 || text[at - 3] !== "\t") return undefined;
  const end = text.indexOf("\n", at);
  return {
    from: text.slice(at - 2, at),
    text: text.slice(text.indexOf("=", at) + 1, end < 0 ? undefined : end),
  };
}

export function jobsIn({ queue, host, text, taken }: Instance, complex: string): RunningJob[] {
  if (taken === 0) return [];
  const parts = text.split(JOB);
  const jobs: RunningJob[] = [];
  for (let at = 1; at < parts.length; at += 2) {
    const details = parts[at + 1] ?? "";
    const master = /^ +Master Queue: +(\S+)/m.exec(details)?.[1];
    const hard = /^ +Hard Resources:(.*(?:\n {8}.*)*)/m.exec(details)?.[1] ?? "";
    const start = hard.indexOf(` ${complex}=`);
    const asked = start < 0 ? undefined : /=(\S+)/.exec(hard.slice(start))?.[1];
    jobs.push({
      slots: Number(parts[at]),
      master: master === undefined || master === `${queue}@${host}`,
      asked,
    });
  }
  return jobs;
}

/** `4`, `1.5G` or `2g` (which is decimal), or `1:00:00` as seconds; `null` for `infinity`. */
export function parseAmount(text: string | undefined): number | null {
  if (text === undefined) return null;
  if (/^[\d.]+$/.test(text)) return Number(text);
  if (text.includes(":")) {
    const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(":").map(Number).reverse();
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
  }
  const [, number, unit = ""] = /^(-?[\d.]+)([kmgt]?)/i.exec(text) ?? [];
  if (!number) return null;
  const power = unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0;
  return Number(number) * (unit === unit.toLowerCase() ? 1000 : 1024) ** power;
}
