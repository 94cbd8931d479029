import { variable } from "../../host/host.js";
import type { Host } from "../../host/types.js";
import { parseIdList } from "../../units/id-list.js";
import { parsePositive, parseWhole } from "../../units/numbers.js";
import { type Allocation, bound, type Detector, namedFile, tally } from "../kit/detect.js";

export const lsfDetector: Detector = { present: (host) => Boolean(host.env("LSB_JOBID")), detect };

type Entry = readonly [string, number];

function detect(host: Host, hostname: string): Allocation {
  // With affinity[core(n)] a slot is n cores, so lists of CPUs come before counts of slots.
  const cores = namedFile(host, "LSB_AFFINITY_HOSTFILE", ([name = "", list = ""]): Entry | undefined => {
    const cpus = parseIdList(list)?.length;
    return cpus ? [name, cpus] : undefined;
  });
  const [source, entries] = cores ? ["LSB_AFFINITY_HOSTFILE", cores] : slots(host);
  const listed: Allocation = entries ? tally(host, hostname, source, entries) : {};
  const bindings = cores ? undefined : variable(host, "LSB_BIND_CPU_LIST", parseIdList)?.length;
  return {
    ...listed,
    id: host.env("LSB_JOBID"),
    name: host.env("LSB_JOBNAME"),
    // LSF counts array elements from 1, and says 0 outside an array.
    arrayIndex: variable(host, "LSB_JOBINDEX", parseWhole) || undefined,
    cpus: bound(bindings || undefined, "LSB_BIND_CPU_LIST") ?? listed.cpus,
    askEndTime: () => askEndTime(host),
    scratchDir: host.env("__LSF_JOB_TMPDIR__"),
  };
}

/** In whole minutes, rounded down. `L` and `X` mark the time to a limit, and `E` to an estimate. */
function askEndTime(host: Host): number | undefined {
  const index = parseWhole(host.env("LSB_JOBINDEX") ?? "");
  const id = `${host.env("LSB_JOBID")}${index ? `[${index}]` : ""}`;
  const answer = host.probe("bjobs", ["-noheader", "-o", "time_left", id], {
    directories: [host.env("__LSF_JOB_TMPDIR__")],
    digest(stdout) {
      const [, hours, minutes] = /^(\d+):(\d+) +[LX]\b/m.exec(stdout) ?? [];
      return hours ? `${Math.floor(Date.now() / 1000) + Number(hours) * 3600 + Number(minutes) * 60}` : "";
    },
  });
  return answer.ok ? parseWhole(answer.stdout) : undefined;
}

function slots(host: Host): [string, Entry[] | undefined] {
  const pairs = variable(host, "LSB_MCPU_HOSTS", (text) => {
    const words = text.trim().split(/\s+/);
    const entries = words.flatMap((name, at): Entry[] =>
      at % 2 ? [] : [[name, parsePositive(words[at + 1] ?? "") ?? 0]],
    );
    return entries.every(([, count]) => count > 0) ? entries : undefined;
  });
  if (pairs) return ["LSB_MCPU_HOSTS", pairs];
  const repeated = host.env("LSB_HOSTS")?.trim();
  if (repeated) return ["LSB_HOSTS", repeated.split(/\s+/).map((name) => [name, 1])];
  return ["LSB_DJOB_HOSTFILE", namedFile(host, "LSB_DJOB_HOSTFILE", ([name = ""]): Entry => [name, 1])];
}
