import { unreadable } from "../inventory.js";

/** A queue on one host, as `qstat -f -r -F` lists it. */
export interface Instance {
  queue: string;
  host: string;
  slots: number;
  taken: number;
  states: string;
  /** The tightest value of each complex. `from` is `hc` for what is left of a host's consumable, and so on. */
  values: Map<string, { from: string; text: string }>;
  jobs: { slots: number; master: boolean; requests: Map<string, string> }[];
}

const INSTANCE = /^([^\s@]+)@(\S+) +\S+ +(\d+)\/(\d+)\/(\d+) +\S+ +\S+ *(\S*)/;
const VALUE = /^\t([a-z]{2}):([^=]+)=(.*)/i;
const JOB = /^ *\d+ .* \d\d:\d\d:\d\d(?:\.\d+)? +(?:\S+ +)??(\d+)(?: +\d+)? *$/;
const DETAIL = /^ {7}(\w[\w .]*):\s*(.*)/;

/** Not the XML, which does not say where a job's master is, and takes ten times as long to read. */
export function parseInstances(text: string): Instance[] {
  const instances: Instance[] = [];
  let instance: Instance | undefined;
  let section = "";
  for (const line of text.split("\n")) {
    if (line === "" || line.startsWith("--") || line.startsWith("queuename ")) continue;
    if (line.startsWith("####")) break;
    if (line.startsWith("\t")) {
      const match = VALUE.exec(line);
      if (match) instance?.values.set(match[2] ?? "", { from: match[1] ?? "", text: match[3] ?? "" });
      continue;
    }
    const head = INSTANCE.exec(line);
    if (head) {
      const [queue = "", host = "", reserved, used, slots, states = ""] = head.slice(1);
      const taken = Math.max(Number(reserved), Number(used));
      instance = { queue, host, slots: Number(slots), taken, states, values: new Map(), jobs: [] };
      instances.push(instance);
      continue;
    }
    const slots = JOB.exec(line)?.[1];
    if (!instance || !(slots || line.startsWith(" "))) throw unreadable("qstat", line);
    if (slots) instance.jobs.push({ slots: Number(slots), master: true, requests: new Map() });
    const [, title = section, rest = line] = slots ? ["", ""] : (DETAIL.exec(line) ?? []);
    const job = instance.jobs.at(-1);
    section = title;
    if (job && section === "Master Queue") job.master = rest.trim() === `${instance.queue}@${instance.host}`;
    const [, name, amount = ""] = (section === "Hard Resources" && /([^\s=]+)=(\S+)/.exec(rest)) || [];
    if (name) job?.requests.set(name, amount);
  }
  return instances;
}

/** `4`, `1.5G` or `2g` (which is decimal), or `1:00:00` as seconds; `null` for `infinity`. */
export function parseAmount(text: string | undefined): number | null {
  if (text?.includes(":")) {
    const [seconds = 0, minutes = 0, hours = 0, days = 0] = text.split(":").map(Number).reverse();
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds;
  }
  const [, number, unit = ""] = /^(-?[\d.]+)([kmgt]?)/i.exec(text ?? "") ?? [];
  if (!number) return null;
  const power = unit ? "kmgt".indexOf(unit.toLowerCase()) + 1 : 0;
  return Number(number) * (unit === unit.toLowerCase() ? 1000 : 1024) ** power;
}
