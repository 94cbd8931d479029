import type { Host } from "../host/types.js";
import type { Ranks } from "../schedulers/kit/detect.js";
import { parseStat } from "../units/proc-stat.js";
import { launcherPid } from "./launchers.js";

/** From torch's usual port up to where Linux starts handing out ports of its own. */
export const FIRST_PORT = 29_500;
export const PORTS = 32_768 - FIRST_PORT;

/** A port that every task of a job works out alike, with no word between them. */
export function agreedPort(
  host: Host,
  id: string | undefined,
  arrayIndex: number | undefined,
  launched: Ranks | undefined,
): number {
  // With no job id, the login session tells two users' work apart. A launcher's ranks may be in several.
  const session = (): string | undefined => parseStat(host.read("/proc/self/stat"))?.session.toString();
  // MPICH gives a run no name, but on one machine its ranks have one parent.
  const run = (): string | undefined =>
    host.env("PMIX_NAMESPACE") ??
    (launched?.localWorldSize === launched?.worldSize ? launcherPid(host) : undefined);
  const key = id ?? (launched ? run() : session()) ?? "0";
  let offset = 0;
  if (/^\d{1,15}$/.test(key)) offset = Number(key) % PORTS;
  else for (let at = 0; at < key.length; at++) offset = (offset * 31 + key.charCodeAt(at)) % PORTS;
  // Array tasks may share an id; the stride keeps them clear of the next few jobs too.
  return FIRST_PORT + ((offset + (arrayIndex ?? 0) * 101) % PORTS);
}
