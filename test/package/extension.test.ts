// The recipes of docs/architecture.md: the compiler must point at every table that an addition needs.
import { readFileSync } from "node:fs";
import { join, relative } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { SCHEDULERS } from "../../src/units/scheduler.js";
import { ROOT } from "../support/allot.js";
import { SRC } from "../support/source.js";

/** The files that no longer compile once `from` is `to` in one of them. */
function brokenBy(file, from, to) {
  const { config } = ts.readConfigFile(join(ROOT, "tsconfig.json"), ts.sys.readFile);
  const { options, fileNames } = ts.parseJsonConfigFileContent(config, ts.sys, ROOT);
  const host = ts.createCompilerHost(options);
  host.readFile = (path) =>
    path === join(SRC, file) ? readFileSync(path, "utf8").replace(from, to) : ts.sys.readFile(path);
  const diagnostics = ts.createProgram(fileNames, options, host).getSemanticDiagnostics();
  return [...new Set(diagnostics.map((each) => relative(SRC, each.file.fileName)))].sort();
}

test("a new scheduler fails in each table, and nowhere else", () => {
  expect(brokenBy("units/scheduler.ts", '"local",', '"local", "oar",')).toEqual([
    ...[
      "control",
      "convert",
      "detect",
      "finish",
      "interactive",
      "inventory",
      "launch",
      "parse",
      "render",
    ].map((name) => `schedulers/tables/${name}.ts`),
    "units/scheduler.ts",
  ]);
});

test("a new request field fails in its reader, its class, its flag and everything that writes a request", () => {
  const renderers = SCHEDULERS.map((name) => `schedulers/${name}/render.ts`);
  const others = [
    "cli/flags/request.ts",
    "request/fields.ts",
    "request/resources.ts",
    // Mended by the line in the class.
    "schedulers/kit/render.ts",
    "schedulers/slurm/submitit.ts",
  ];
  expect(brokenBy("request/fields.ts", "readonly qos?", "readonly licences?: string; readonly qos?")).toEqual(
    [...renderers, ...others].sort(),
  );
});

test("a new GPU vendor or framework fails in its tables", () => {
  expect(brokenBy("node/gpu.ts", '"nvidia" |', '"nvidia" | "moore" |')).toEqual([
    "node/gpu-use.ts",
    "node/vendors.ts",
  ]);
  expect(brokenBy("plan/types.ts", '["torch",', '["torch", "dask",')).toEqual(["plan/frameworks/table.ts"]);
});
