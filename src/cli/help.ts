import type { Command } from "./command.js";
import { table } from "./output.js";

export function helpFor(name: string, command: Command): string {
  const flags = Object.entries(command.flags).map(([key, { short, value, help, choices }]) => [
    `  ${short ? `-${short}, ` : ""}--${key}${value ? ` ${value}` : ""}`,
    choices ? `${help}: ${choices.join(", ")}` : help,
  ]);
  const sections = [
    `${command.summary}.\n`,
    `Usage: allot ${name} ${command.usage}\n`,
    command.details && `${command.details.trim()}\n`,
    flags.length > 0 && `Flags:\n${table(flags)}`,
    `Examples:\n${command.examples.map((example) => `  ${example}\n`).join("")}`,
  ];
  return sections.filter(Boolean).join("\n");
}
