import { describe, expect, test } from "vitest";
import { allCommands } from "../../src/cli/commands.js";
import { helpFor } from "../../src/cli/help.js";

const commands = await allCommands();
const MOST_UNGROUPED = 12;
const SCREEN_LINES = 24;

describe.each(commands)("the help of %s", (name, command) => {
  test("has each flag once, and a long list under headings", () => {
    const flags = Object.keys(command.flags).sort();
    if (command.groups) expect(Object.values(command.groups).flat().sort()).toEqual(flags);
    else expect(flags.length).toBeLessThanOrEqual(MOST_UNGROUPED);
    const shown = [...helpFor(name, command).matchAll(/^ {2}(?:-\w, )?--([\w-]+)/gm)];
    expect(shown.map(([, flag]) => flag).sort()).toEqual(flags);
  });

  test("fits 100 columns", () => {
    const lines = helpFor(name, command).split("\n");
    expect(lines.filter((line) => line.length > 100)).toEqual([]);
  });
});

test("the first screen of submit's help has what a first job needs", () => {
  const help = helpFor("submit", new Map(commands).get("submit"));
  const screen = help.split("\n").slice(0, SCREEN_LINES).join("\n");
  for (const flag of ["gpus", "cpus", "memory", "time", "name", "partition", "wait"])
    expect(screen).toContain(`\n  --${flag} `);
});
