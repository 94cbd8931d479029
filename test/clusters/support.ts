import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import { fileURLToPath } from "node:url";

export const script = (name) => fileURLToPath(new URL(`bin/${name}.sh`, import.meta.url));

/** The variables that clients of the named schedulers, or of "tools", need. */
export function clusterEnv(...names: string[]) {
  const load = 'for script; do eval "$("$script" env)"; done; unset PWD SHLVL; exec env -0';
  const settings = Object.entries(process.env).filter(([name]) => /_(TEST|BENCH)_|^TMPDIR$/.test(name));
  const text = execFileSync("bash", ["--norc", "-c", load, "bash", ...names.map(script)], {
    env: { ...Object.fromEntries(settings), PATH: `${dirname(process.execPath)}:${process.env.PATH}` },
    encoding: "utf8",
  });
  const entries = text.split("\0").flatMap((entry) => (entry ? [entry.split(/=(.*)/s, 2)] : []));
  return Object.fromEntries(entries);
}
