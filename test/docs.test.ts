import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { allCommands } from "../src/cli/commands.js";
import { parseCall } from "../src/cli/parse.js";
import { exec, ROOT } from "./support/allot.js";

const pages = [
  "README.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true }).map((name) => `docs/${name}`),
].filter((name) => name.endsWith(".md"));
const read = (page) => readFileSync(join(ROOT, page), "utf8");

test("the command reference is up to date", async () => {
  expect(
    await exec(process.execPath, [join(ROOT, "scripts/command-reference.mjs"), "--check"]),
  ).toMatchObject({ status: 0, stderr: "" });
});

test("every link leads to a file and a heading that exist, and every page is linked", () => {
  const anchors = (page) =>
    [...read(page).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-"),
    );
  const links = pages.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)].map(([, path, anchor]) => ({
      page,
      to: path ? join(dirname(page), path) : page,
      anchor,
    })),
  );
  expect(
    links.filter(
      ({ to, anchor }) => !existsSync(join(ROOT, to)) || (anchor && !anchors(to).includes(anchor)),
    ),
  ).toEqual([]);
  expect(pages.slice(1).filter((page) => !links.some(({ to }) => to === page))).toEqual([]);
});

test("every command has an example, and the manual's command lines use only flags that exist", async () => {
  const commands = new Map(await allCommands());
  for (const [name, { examples }] of commands) expect(examples.join("\n")).toContain(`allot ${name}`);
  const calls = pages.flatMap((page) => [
    ...read(page).matchAll(/\ballot (\w+) ((?:(?!-- |allot )[^\n`|;#)])*)/g),
  ]);
  expect(calls.length).toBeGreaterThan(100);
  for (const [line, name, words] of calls.filter(([, word]) => commands.has(word))) {
    const command = commands.get(name);
    for (const [, flag] of words.matchAll(/(?:^| )--([a-z-]+)/g)) {
      const { value, choices } = command.flags[flag] ?? {};
      expect(
        () => parseCall(name, command, [`--${flag}`, ...(value ? [choices?.[0] ?? "1"] : [])], {}),
        line,
      ).not.toThrow();
    }
  }
});
