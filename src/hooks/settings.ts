import { readFileSync } from "node:fs";
import { AllotError, errno } from "../errors.js";
import { decodeText } from "../host/user-file.js";
import { writeAtomically } from "../system/files.js";
import { having, isText, oneOf, tableOf } from "../units/shape-check.js";

export const HOOKS = ["prolog", "epilog"] as const;
export type Hook = (typeof HOOKS)[number];

/** `settings.json`, beside the wrappers: all that steers the hooks. */
export interface HookSettings {
  version: 1;
  /** Its full name. */
  consumable: string;
  /** The hooks' whole environment, which `hookEnv` takes from the installer's. */
  env: Record<string, string>;
  /** What each queue had before, as `qconf -sq` printed it, for `uninstall` to put back. */
  replaced: Record<string, Record<Hook, string>>;
}

const isSettings = having({
  version: oneOf([1]),
  consumable: isText,
  env: tableOf(isText),
  replaced: tableOf(having({ prolog: isText, epilog: isText })),
});

export function readSettings(dir: string): HookSettings | undefined {
  const path = `${dir}/settings.json`;
  try {
    const settings: unknown = JSON.parse(decodeText(readFileSync(path), path).text);
    if (!isSettings(settings)) throw new TypeError("a key is missing, or of the wrong type");
    return settings as HookSettings;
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
  writeAtomically(`${dir}/settings.json`, `${JSON.stringify(settings, null, 2)}\n`, { mode: 0o644 });
}
