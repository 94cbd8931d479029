// How many GPUs Grid Engine debited for a job on this host.

import { readFileSync } from "node:fs";
import { AllotError } from "../errors.js";
import { gridengineControl } from "../schedulers/gridengine/control.js";
import { runClient } from "../schedulers/kit/client.js";
import type { Env } from "../units/env.js";
import { sum } from "../units/numbers.js";
import { count, quoted } from "../units/words.js";
import type { Shepherd } from "./shepherd.js";

/** Grid Engine stops the queue if a prolog takes two minutes. */
const CLIENT_SECONDS = 25;
/** `qconf -sc` has the words, and `qstat -xml` their places in this list. */
const COUNTED = ["NO", "YES", "JOB", "HOST"];

export interface Demand {
  gpus: number;
  owner: string | undefined;
  name: string;
}

export interface Complex {
  name: string;
  /** `YES` is for each slot, `JOB` once on the job's first host, and `HOST` once on each host. */
  counted: string;
  /** What a job takes that does not ask. */
  usual: number;
}

interface JobXml {
  JB_owner?: string;
  JB_job_name?: string;
  JB_hard_resource_list?: Record<string, Record<string, string>[]> | "";
}

export async function readDemand({ jobId, spool }: Shepherd, consumable: string, env: Env): Promise<Demand> {
  const job = parseJob(
    (
      await runClient("qstat", ["-xml", "-j", jobId], {
        env,
        seconds: CLIENT_SECONDS,
        unreachable: gridengineControl.unreachable,
      })
    ).stdout,
  );
  if (!job) throw new AllotError("not-found", `qstat does not know job ${jobId}`);
  const asked = Object.values(job.JB_hard_resource_list || {})
    .flat()
    .findLast(({ CE_name }) => CE_name === consumable);
  const { usual: each, counted } = asked
    ? { usual: Number(asked.CE_doubleval), counted: COUNTED[Number(asked.CE_consumable)] ?? "NO" }
    : await readComplex(consumable, env);
  const gpus = gpusOnHost(each, counted, readFileSync(`${spool}/pe_hostfile`, "utf8"));
  return { gpus, owner: job.JB_owner, name: job.JB_job_name ?? "" };
}

/** The first host of `hostfile` is the one on which a prolog runs. */
export function gpusOnHost(each: number, counted: string, hostfile: string): number {
  const rows = hostfile
    .trim()
    .split("\n")
    .map((line) => line.trim().split(/\s+/));
  const hosts = new Set(rows.map(([host]) => host));
  if (each > 0 && hosts.size > 1 && (counted === "YES" || counted === "HOST")) {
    throw new AllotError(
      "does-not-fit",
      `the job has GPUs on ${count(hosts.size, "host")}, and a prolog runs only on the first`,
      {
        hint: "use a parallel environment that keeps a job on one host",
      },
    );
  }
  const gpus = each * (counted === "YES" ? sum(rows.map(([, slots]) => Number(slots))) : 1);
  // Ten slots of 0.1 are one card, though not in floating point.
  if (gpus >= 0 && Math.abs(gpus - Math.round(gpus)) < 1e-7) return Math.round(gpus);
  throw new AllotError("does-not-fit", `the job asks for ${gpus} GPUs, and only whole ones can be given`);
}

/** By its name or its shortcut. */
export async function readComplex(name: string, env: Env): Promise<Complex> {
  const { stdout } = await runClient("qconf", ["-sc"], {
    env,
    seconds: CLIENT_SECONDS,
    unreachable: gridengineControl.unreachable,
  });
  const rows = stdout.split("\n").map((line) => line.trim().split(/\s+/));
  const consumables = rows.filter(
    ([first = "#", , , , , counted = "NO"]) => !first.startsWith("#") && counted !== "NO",
  );
  const [full, , , , , counted, usual = ""] = consumables.find((row) => row.slice(0, 2).includes(name)) ?? [];
  if (full && counted) return { name: full, counted, usual: /^true$/i.test(usual) ? 1 : Number(usual) || 0 };
  throw new AllotError("not-found", `Grid Engine has no consumable ${quoted(name)}`, {
    hint: `install the hooks with --consumable and one of ${consumables.map(([first]) => first).join(", ")}`,
  });
}

function parseJob(xml: string): JobXml | undefined {
  const { XMLParser } = require("fast-xml-parser") as typeof import("fast-xml-parser");
  // The job's variables and arguments are the submitter's text, and are not needed.
  const stopNodes = ["*.JB_env_list", "*.JB_job_args", "*.JB_context"];
  return new XMLParser({ parseTagValue: false, stopNodes }).parse(xml).detailed_job_info?.djob_info?.element;
}
