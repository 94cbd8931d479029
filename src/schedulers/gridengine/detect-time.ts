import type { Host } from "../../host/types.js";
import { parseWhole } from "../../units/numbers.js";
import { clockSeconds } from "../kit/figures.js";

/** The shepherd's trace has the start. The limit is in no file: it is the job's h_rt, or else its queue's. */
export function askEndTime(host: Host, jobDirectory: string | undefined): number | undefined {
  const [id, spool, queue, name] = ["JOB_ID", "SGE_JOB_SPOOL_DIR", "QUEUE", "HOSTNAME"].map((each) =>
    host.env(each),
  );
  const trace = spool && host.read(`${spool}/trace`, { mayBeDenied: true });
  const started = Date.parse(/^[\d/]+ [\d:]+/.exec(trace || "")?.[0] ?? "");
  if (!started) return undefined;
  const limitIn = (command: string, args: string[], pattern: RegExp): number | undefined => {
    const answer = host.probe(command, args, {
      directories: [jobDirectory],
      digest: (stdout) => `${clockSeconds(pattern.exec(stdout)?.[1]) ?? ""}`,
    });
    return answer.ok ? parseWhole(answer.stdout) : undefined;
  };
  const limit =
    limitIn("qstat", ["-j", `${id}`], /^hard[ _]resource_list:.*\bh_rt=([\d:]+)/m) ??
    limitIn("qconf", ["-sq", `${queue}@${name}`], /^h_rt +([\d:]+)/m);
  return limit ? started / 1000 + limit : undefined;
}
