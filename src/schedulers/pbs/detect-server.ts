// What only the server knows of a job. Each question is asked once for each job and node.

import { basename } from "node:path";
import type { Keeping } from "../../host/kept-probe.js";
import type { Host } from "../../host/types.js";
import { parseWhole, sum } from "../../units/numbers.js";
import { clockSeconds, sizeBytes } from "../kit/figures.js";
import { parsePbsObjects } from "./attributes.js";

/** One chunk of the request, where it was placed. What it does not name is 0. */
export interface Chunk {
  host: string;
  vnode: string;
  cpus: number;
  gpus: number;
  memoryBytes: number;
}

export interface ServerAnswer {
  chunks: Chunk[];
  /** Seconds since 1970. */
  endTime: number | undefined;
  /** Why there is no answer. */
  failure?: string;
}

/** The rest of `qstat -f` can hold the user's variables and arguments. */
const KEPT = ["exec_host", "exec_vnode", "Resource_List.walltime"];

export function askServer(host: Host, id: string): ServerAnswer {
  const answer = host.probe(client(host, "qstat"), ["-f", id], {
    directories: jobDirectories(host, id),
    digest,
  });
  if (!answer.ok) return { chunks: [], endTime: undefined, failure: answer.reason };
  const field = (name: string): string | undefined => parsePbsObjects(answer.stdout)[0]?.attributes.get(name);
  const limit = clockSeconds(field("Resource_List.walltime"));
  const started = parseWhole(field("stime") ?? "");
  return {
    chunks: chunksOf(field("exec_vnode") ?? "", field("exec_host") ?? ""),
    endTime: limit && started ? started + limit : undefined,
  };
}

const digest: Keeping["digest"] = (stdout) => {
  const { name, attributes } = parsePbsObjects(stdout).find((job) => job.attributes.size > 0) ?? {};
  // It is in this process's time zone, and is missing for a moment after the start. Torque calls it start_time.
  const started = Date.parse(attributes?.get("stime") ?? attributes?.get("start_time") ?? "") || Date.now();
  const lines = KEPT.filter((key) => attributes?.has(key)).map(
    (key) => `    ${key} = ${attributes?.get(key)}`,
  );
  return [`Job Id: ${name}`, ...lines, `    stime = ${Math.floor(started / 1000)}`, ""].join("\n");
};

/** `(a[0]:ncpus=2+a[1]:ncpus=2)+(b:ncpus=4:mem=8gb)` is two chunks, on the hosts of `a/0*4+b/0*4`. */
function chunksOf(execVnode: string, execHost: string): Chunk[] {
  const hosts = execHost.split("+").map((entry) => entry.replace(/[/:].*/, ""));
  const texts = execVnode.match(/(?<=\()[^)]+/g) ?? [];
  return texts.map((text, at) => {
    const vnode = text.replace(/[:+].*/, "");
    const total = (resource: string, parse: (amount: string) => number | undefined): number =>
      sum(
        [...text.matchAll(new RegExp(`:${resource}=([^:+]+)`, "g"))].map(
          ([, amount = ""]) => parse(amount) ?? 0,
        ),
      );
    return {
      host: (hosts.length === texts.length && hosts[at]) || vnode.replace(/\[.*/, ""),
      vnode,
      cpus: total("ncpus", parseWhole),
      gpus: total("ngpus", parseWhole),
      memoryBytes: total("mem", sizeBytes),
    };
  });
}

/** Whether a job that asked for no `ngpus` has none: the host counts them, and is not given to each job whole. */
export function handsOutGpus(host: Host, id: string, name: string): boolean {
  const answer = host.probe(client(host, "pbsnodes"), [name], { directories: jobDirectories(host, id) });
  const { attributes } = (answer.ok && parsePbsObjects(answer.stdout)[0]) || {};
  const isCounted = Boolean(parseWhole(attributes?.get("resources_available.ngpus") ?? ""));
  return isCounted && !/^(force|default)_excl/.test(attributes?.get("sharing") ?? "");
}

/** A variable of PBS's own, or else its line in pbs.conf. */
export function pbsSetting(host: Host, name: string): string | undefined {
  const inFile = (): string | undefined =>
    new RegExp(`^${name}=(\\S+)`, "m").exec(
      host.read(host.env("PBS_CONF_FILE") ?? "/etc/pbs.conf") ?? "",
    )?.[1];
  return host.env(name) || inFile();
}

/** A job's PATH may lack PBS's programs, or have another scheduler's qstat first. */
function client(host: Host, name: string): string {
  const prefix = pbsSetting(host, "PBS_EXEC");
  return prefix && host.exists(`${prefix}/bin/${name}`) ? `${prefix}/bin/${name}` : name;
}

/** PBS makes one on each node, and names it in TMPDIR, which scripts often change. */
function jobDirectories(host: Host, id: string): string[] {
  const own = host.env("TMPDIR") ?? "";
  return [
    basename(own) === `pbs.${id}` || basename(own) === id ? own : "",
    `/var/tmp/pbs.${id}`,
    `/tmp/pbs.${id}`,
  ];
}
