import { join } from "node:path";
import { unsupported } from "../../errors.js";
import { parseWhole } from "../../units/numbers.js";
import { quoted } from "../../units/words.js";
import type { BatchControl, ClientCall, ClientRequest, ExtraOptions, OwnOptions } from "../kit/control.js";
import {
  ask,
  dottedId,
  idsOf,
  indicesIn,
  lastValue,
  namesSet,
  respell,
  userOf,
} from "../kit/control-steps.js";
import { parseDetails, parseQacct, parseQstatXml } from "./control-output.js";

const UNKNOWN = /do(es)? not exist|^[\d, ]+$/;

export const gridengineControl: BatchControl = {
  kind: "batch",
  client: "qsub",
  // Debian's clients need no SGE_ROOT, but its packages also make this cell on machines that use none.
  setUp: ({ env, file }) =>
    file(env.SGE_ROOT && join(env.SGE_ROOT, env.SGE_CELL || "default", "common/act_qmaster")),
  unreachable: /unable to send message to qmaster|commlib error|failed receiving gdi request/i,
  jobVariables: (env) =>
    env.SGE_JOB_SPOOL_DIR || (env.JOB_ID && env.NSLOTS)
      ? /^(SGE_(?!ROOT$|CELL$|CLUSTER_NAME$|\w+_PORT$)|JOB_(ID|NAME|SCRIPT)$|N(SLOTS|HOSTS|QUEUES)$|PE(_HOSTFILE)?$|(QUEUE|REQUEST|REQNAME|RESTARTED|ARC|ENVIRONMENT|HOSTNAME|TMP|TMPDIR)$)/
      : /^SGE_(TASK|HGR|O)_/,
  siteVariables: /^SGE_(ROOT|CELL|QMASTER_PORT|EXECD_PORT|CLUSTER_NAME)$/,
  // Anyone's `qstat -j` shows what -V passes.
  variablesBy: "file",
  waitsFor: "end",
  firstIndex: 1,
  // 99 runs the job again, and 100 leaves it in the queue in an error state.
  reserved: [99, 100],
  hints: [
    [/unknown queue|queue .* not exist/i, "change --partition; allot cluster lists the queues"],
    [
      /parallel environment/i,
      "name the site's own as single_node_pe or multi_node_pe in a profile; qconf -spl lists them",
    ],
    [
      /unknown resource/i,
      "name the site's own complexes, such as gpu_complex, in a profile; qconf -sc lists them",
    ],
    [/project/i, "change --account"],
    [/no suitable queues/i, "no queue offers that much; allot fit says which field to change"],
  ],
  ownOptions,
  async arrayLimit(site) {
    // 0 is no limit.
    return Number(/^max_aj_tasks\s+(\d+)/m.exec(await ask(site, "qconf", ["-sconf"]))?.[1]) || Infinity;
  },
  submitCall,
  idIn: (stdout) => /^(\d+)(?:\.[\d:-]+)?\s*$/m.exec(stdout)?.[1],
  ownId: dottedId,
  async find(tag, site) {
    const ids = new Set((await gridengineControl.list([], site)).map(({ id }) => id));
    if (ids.size === 0) return undefined;
    const jobs = parseDetails(await ask(site, "qstat", ["-j", [...ids].join()], UNKNOWN));
    return jobs.find(({ text }) => text.includes(tag))?.id;
  },
  list: async (_jobs, site) =>
    parseQstatXml(await ask(site, "qstat", ["-xml", "-s", "prs", "-u", userOf(site)])),
  async history(jobs, since, site) {
    // A day early, since the start is in the server's time zone. qacct takes one id, or none.
    const begin = new Date(since - 86_400_000).toISOString().replace(/\D/g, "").slice(0, 12);
    const which = jobs.length === 1 ? [idsOf(jobs)] : [];
    return parseQacct(await ask(site, "qacct", ["-o", userOf(site), "-b", begin, "-j", ...which]));
  },
  async explain(ids, site) {
    const jobs = parseDetails(await ask(site, "qstat", ["-j", ids.join()], UNKNOWN));
    return new Map(jobs.flatMap(({ id, reason }) => (reason ? [[id, reason]] : [])));
  },
  async cancel(targets, site) {
    const names = targets.map(({ id, index }) => (index === undefined ? id : `${id}.${index}`));
    await ask(site, "qdel", names, /does not exist|already in deletion|has (deleted|registered)/);
  },
  locate: (env) => ({ id: env.JOB_ID, index: parseWhole(env.SGE_TASK_ID ?? "") }),
};

function submitCall({
  rendering,
  script,
  log,
  cwd,
  array,
  ownArray,
  afterSuccess,
  afterEnd,
}: ClientRequest): ClientCall {
  const odd = [log, cwd].find((path) => /[,$\n]/.test(path));
  if (odd) {
    throw unsupported(
      `Grid Engine cannot take the path ${quoted(odd)}`,
      "use a directory with no comma or $ in its path",
    );
  }
  // It can wait only for a whole array, which holds the element that is meant.
  const holds = [...new Set([...afterSuccess, ...afterEnd].map(({ id }) => id))];
  const args = [
    ...["-terse", ...(rendering.args ?? [])],
    ...["-b", "n", "-C", "", "-S", "/bin/sh", "-wd", cwd, "-j", "y"],
    ...["-o", `:${log}-${array || ownArray ? "$TASK_ID" : "0"}.log`],
    ...(array ? ["-t", `1-${array.size}`] : []),
    ...(array?.maxRunning ? ["-tc", `${array.maxRunning}`] : []),
    ...(holds.length > 0 ? ["-hold_jid", holds.join()] : []),
    script,
  ];
  return { command: "qsub", args };
}

function ownOptions(extras: ExtraOptions): OwnOptions {
  const path = (key: string): string | undefined =>
    respell(
      lastValue(extras, key),
      [/^[\w.-]*:/, ""],
      [/\$JOB_ID/g, "{id}"],
      [/\$TASK_ID/g, "{index}"],
      [/\$JOB_NAME/g, "{name}"],
      [/\$USER/g, "{user}"],
      [/\$HOSTNAME/g, "{host}"],
      [/^\$HOME/, "~"],
    );
  return {
    drop: ["o", "e", "i", "j", "wd", "cwd", "S", "V", "b", "C", "sync", "terse"],
    output: path("o"),
    errors: lastValue(extras, "j")?.startsWith("y") ? undefined : path("e"),
    cwd: lastValue(extras, "wd"),
    shell: lastValue(extras, "S"),
    sets: namesSet(extras.get("v")),
    indices: indicesIn(lastValue(extras, "t")),
  };
}
