import { readdirSync, readFileSync } from "node:fs";
import { dirname, join, relative } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "./support/allot.js";

const ORDER =
  "errors.js units system host request node schedulers job cluster plan lease run submit hooks cli index.ts".split(
    " ",
  );
const SRC = join(ROOT, "src");
const row = (path) => ORDER.indexOf(path.replace("errors.ts", "errors.js").split("/")[0]);

function importsOf(file) {
  const text = readFileSync(join(SRC, file), "utf8");
  const found = [...text.matchAll(/^import (type )?[^;]*?from "(\.[^"]+)"|import\("(\.[^"]+)"\)/gm)];
  return found.map(([, typeOnly, path, lazy]) => ({
    typeOnly,
    to: relative(SRC, join(SRC, dirname(file), path ?? lazy)),
  }));
}

test("a folder imports only from the rows above it", () => {
  const files = readdirSync(SRC, { recursive: true, encoding: "utf8" }).filter((file) =>
    file.endsWith(".ts"),
  );
  expect(files.filter((file) => row(file) < 0)).toEqual([]);
  const upward = files.flatMap((file) =>
    importsOf(file).flatMap(({ to }) => (row(to) > row(file) ? [`${file} → ${to}`] : [])),
  );
  expect(upward).toEqual([]);
});

test("children are signalled only through signalChild", () => {
  const files = readdirSync(SRC, { recursive: true, encoding: "utf8" }).filter((file) =>
    file.endsWith(".ts"),
  );
  const direct = files.filter((file) => /(?<!process)\.kill\(/.test(readFileSync(join(SRC, file), "utf8")));
  expect(direct).toEqual(["system/signals.ts"]);
});

test("detection loads no rendering, parsing or submitting code", () => {
  const loaded = new Set(["cli/quick.ts"]);
  for (const file of loaded) {
    for (const { to, typeOnly } of importsOf(file)) if (!typeOnly) loaded.add(to.replace(/\.js$/, ".ts"));
  }
  expect(loaded).toContain("schedulers/slurm/detect.ts");
  expect(
    [...loaded].filter((file) =>
      /^(request|submit|plan|lease|run)\/|^schedulers\/.*(render|parse|control)/.test(file),
    ),
  ).toEqual([]);
});
