import { AllotError } from "../errors.js";
import { exactWords, origin } from "../system/origin.js";
import { VERSION } from "../system/self.js";
import { nearest, quoted } from "../units/words.js";
import { GROUPS } from "./commands.js";
import { execute, report } from "./execute.js";
import { print, table } from "./output.js";

async function main([name = "help", ...words]: string[]): Promise<number> {
  if (name === "--version" || name === "-V") {
    print(`allot ${VERSION}\n`);
    return 0;
  }
  if (name === "help" || name === "--help" || name === "-h") {
    if (words[0] && !words[0].startsWith("-") && words[0] !== "help") return main([words[0], "--help"]);
    print(await overview());
    return 0;
  }
  const commands = new Map(Object.values(GROUPS).flatMap((group) => Object.entries(group)));
  const load = commands.get(name);
  if (load) return execute(name, await load(), exactWords(words), origin().env);
  const meant = nearest(name, [...commands.keys()]);
  const hint = meant ? `did you mean allot ${meant}?` : "see allot --help";
  return report(new AllotError("usage", `there is no command ${quoted(name)}`, { hint }), false);
}

async function overview(): Promise<string> {
  const rows: string[][] = [];
  for (const [title, group] of Object.entries(GROUPS)) {
    rows.push([""], [`${title}:`]);
    for (const [name, load] of Object.entries(group)) rows.push([`  ${name}`, (await load()).summary]);
  }
  return `allot fits a compute job to the hardware it is given, and sees it through.

Usage: allot COMMAND [FLAGS]
${table(rows)}
Examples:
  allot submit --gpus 1 --time 2h --wait -- python train.py
  allot run --gpus 2 -- python train.py
  allot submit --help
`;
}

void main(process.argv.slice(2)).then((status) => {
  process.exitCode = status;
});
