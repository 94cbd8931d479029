import type { Command, Flag } from "./command.js";
import { table } from "./output.js";

export function helpFor(name: string, command: Command): string {
  const sections = [
    `${command.summary}.\n`,
    `Usage: allot ${name} ${command.usage}\n`,
    command.details && `${command.details.trim()}\n`,
    ...flagSections(command),
    `Examples:\n${command.examples.map((example) => `  ${example}\n`).join("")}`,
  ];
  return sections.filter(Boolean).join("\n");
}

function flagSections({ flags, groups = { Flags: Object.keys(flags) } }: Command): string[] {
  // One width for all groups, so that their texts line up.
  const width = Math.max(...Object.entries(flags).map(([key, flag]) => labelOf(key, flag).length));
  const rowOf = (key: string): string[] => {
    const flag = flags[key] as Flag;
    const text = flag.choices ? `${flag.help}: ${flag.choices.join(", ")}` : flag.help;
    return [labelOf(key, flag).padEnd(width), text];
  };
  return Object.entries(groups)
    .filter(([, keys]) => keys.length > 0)
    .map(([heading, keys]) => `${heading}:\n${table(keys.map(rowOf))}`);
}

function labelOf(key: string, { short, value }: Flag): string {
  return `  ${short ? `-${short}, ` : ""}--${key}${value ? ` ${value}` : ""}`;
}
