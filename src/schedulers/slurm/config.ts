import { dirname, resolve } from "node:path";
import type { Host } from "../../host/types.js";

const USUAL_PATHS = ["/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf"];
const DEEPEST_INCLUDE = 3;

/** slurm.conf with the files that it includes, or `undefined` if any cannot be read. */
export function configText(host: Host): string | undefined {
  const named = host.env("SLURM_CONF");
  for (const path of named ? [named] : USUAL_PATHS) {
    const text = withIncludes(host, path, 0);
    if (text?.trim()) return text;
  }
  return undefined;
}

function withIncludes(host: Host, path: string, depth: number): string | undefined {
  const text = depth <= DEEPEST_INCLUDE ? host.read(path) : undefined;
  if (text === undefined) return undefined;
  const included = [...text.matchAll(/^\s*include\s+(\S+)/gim)].map(([, name = ""]) =>
    withIncludes(host, resolve(dirname(path), name), depth + 1),
  );
  return included.includes(undefined) ? undefined : [text, ...included].join("\n");
}
