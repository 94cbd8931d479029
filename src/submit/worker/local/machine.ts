import { join } from "node:path";
import { openHost } from "../../../host/host.js";
import type { Host } from "../../../host/types.js";
import { type Detection, detect } from "../../../job/job.js";
import { readJson } from "../../../system/files.js";
import type { Env } from "../../../units/env.js";
import { type StoredScript, storedScript } from "../../record/item-command.js";
import type { SubmissionState } from "../../record/submission.js";
import { ENVIRONMENT_FILE } from "../../record/variables.js";

/** What a dispatcher finds out once, for all of its items. */
export interface Machine {
  host: Host;
  detection: Detection;
  /** The dispatcher's own variables. */
  ownEnv: Env;
  /** The job's variables. */
  env: Env;
  script: StoredScript | undefined;
}

export function machineFor({ record, directory, shapes }: SubmissionState, ownEnv: Env): Machine {
  const host = openHost(ownEnv);
  const needsCards = shapes.some(({ gpusPerNode }) => gpusPerNode > 0);
  return {
    host,
    ownEnv,
    detection: detect(host, needsCards),
    env: { ...readJson<Record<string, string>>(join(directory, ENVIRONMENT_FILE)), ...record.variables },
    script: storedScript(record, directory),
  };
}
