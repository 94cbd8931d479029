import { readFileSync, renameSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { compileFunction } from "node:vm";

/** Most of what allot asks. No answer depends on the processes that a test adds later. */
const USUAL_QUERIES = [
  "--query-gpu=uuid,pci.bus_id,memory.total,driver_version,name --format=csv,noheader,nounits",
  "--query-gpu=pci.bus_id,compute_mode,mig.mode.current --format=csv,noheader,nounits",
];

const quote = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/**
 * A made-up machine's nvidia-smi starts Node, hundreds of times in all. This puts a shell script before it,
 * which has its answers to the usual queries ready.
 */
export function quickenDriver(root: string): void {
  const bin = join(root, "bin");
  const [tool, original] = [join(bin, "nvidia-smi"), join(bin, "nvidia-smi.cjs")];
  const ready = USUAL_QUERIES.flatMap((query) => {
    const lines = answerOf(readFileSync(tool, "utf8"), bin, query);
    return lines ? [`${quote(query)}) printf '%s\\n' ${lines.map(quote).join(" ")} ;;\n`] : [];
  });
  renameSync(tool, original);
  const script = `#!/bin/sh\ncase "$*" in\n${ready.join("")}*) exec ${quote(original)} "$@" ;;\nesac\n`;
  writeFileSync(tool, script, { mode: 0o755 });
}

/** Runs the stand-in's source in this process. Undefined if it fails, as it does with no cards. */
function answerOf(source: string, bin: string, query: string): string[] | undefined {
  const lines: string[] = [];
  let failed = false;
  const exit = (): void => {
    failed = true;
  };
  const run = compileFunction(source.replace(/^#!.*/, ""), ["require", "__dirname", "console", "process"]);
  const argv = ["node", "nvidia-smi", ...query.split(" ")];
  run(createRequire(import.meta.url), bin, { log: (line: string) => lines.push(line) }, { argv, exit });
  return failed ? undefined : lines;
}
