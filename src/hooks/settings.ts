import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { AllotError, errno } from "../errors.js";
import { decodeText } from "../host/user-file.js";

export const HOOKS = ["prolog", "epilog"] as const;
export type Hook = (typeof HOOKS)[number];

/** `settings.json`, beside the wrappers: all that steers the hooks. */
export interface HookSettings {
  version: 1;
  consumable: string;
  /** The hooks' whole environment. */
  env: Record<string, string>;
  /** What each queue had before, as `qconf -sq` printed it. */
  replaced: Record<string, Record<Hook, string>>;
}

export function readSettings(dir: string): HookSettings | undefined {
  const path = `${dir}/settings.json`;
  try {
    const v = require("valibot") as typeof import("valibot");
    const format = v.object({
      version: v.literal(1),
      consumable: v.string(),
      env: v.record(v.string(), v.string()),
      replaced: v.record(v.string(), v.object({ prolog: v.string(), epilog: v.string() })),
    });
    return v.parse(format, JSON.parse(decodeText(readFileSync(path), path).text));
  } catch (cause) {
    if (errno(cause) === "ENOENT") return undefined;
    const why = errno(cause) ? `cannot be read (${errno(cause)})` : "is damaged, or from a later allot";
    throw new AllotError("bad-input", `${path} ${why}`, {
      hint: "mend or remove it, and install the hooks again",
      cause,
    });
  }
}

export function writeSettings(dir: string, settings: HookSettings): void {
  replaceFile(`${dir}/settings.json`, `${JSON.stringify(settings, null, 2)}\n`, 0o644);
}

/** In one step, since a job may be starting. */
export function replaceFile(path: string, text: string, mode: number): void {
  const draft = `${path}.${process.pid}`;
  writeFileSync(draft, text, { mode, flag: "wx" });
  renameSync(draft, path);
}
