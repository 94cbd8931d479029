import { dirname } from "node:path";
import ts from "typescript";
import { expect, test } from "vitest";
import { SCHEDULERS } from "../src/units/scheduler.js";
import { importsOf, nodesOf, SOURCES } from "./support/source.js";

const FILES = [...SOURCES.keys()];

/** A file belongs to the longest of these that its path starts with. Those in one row do not import each other. */
const ROWS = [
  ["errors.ts"],
  ["units/"],
  ["system/"],
  ["host/"],
  ["request/"],
  ["node/"],
  ["schedulers/kit/"],
  SCHEDULERS.map((name) => `schedulers/${name}/`),
  ["schedulers/tables/"],
  ["schedulers/"],
  ["job/"],
  ["cluster/"],
  ["plan/"],
  ["lease/"],
  ["run/"],
  ["submit/sweep/"],
  ["submit/record/"],
  ["submit/sizing/"],
  ["submit/attempts/"],
  ["submit/freeze/"],
  ["submit/backends/"],
  ["submit/follow/"],
  ["submit/steering/"],
  ["submit/worker/"],
  ["submit/"],
  ["hooks/"],
  ["cli/"],
  ["index.ts"],
];

function placeOf(file) {
  const [folder] = ROWS.flat()
    .filter((start) => file.startsWith(start))
    .sort((a, b) => b.length - a.length);
  return { folder, row: ROWS.findIndex((row) => row.includes(folder)) };
}

test("a folder imports only from the rows above it", () => {
  expect(FILES.filter((file) => placeOf(file).row < 0)).toEqual([]);
  expect(importsOf("index.ts")).toContainEqual({ to: "submit/submit.ts", typeOnly: false });
  const upward = FILES.flatMap((file) => {
    const own = placeOf(file);
    const wrong = importsOf(file).filter(
      ({ to }) => placeOf(to).folder !== own.folder && placeOf(to).row >= own.row,
    );
    return wrong.map(({ to }) => `${file} → ${to}`);
  });
  expect(upward).toEqual([]);
});

test("no files import each other in a circle, even for a type", () => {
  const done = new Set();
  const circles = [];
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(" → "));
    else if (!done.has(file)) {
      for (const { to } of importsOf(file)) visit(to, [...path, file]);
      done.add(file);
    }
  };
  for (const file of FILES) visit(file, []);
  expect([...new Set(circles)]).toEqual([]);
});

test("no folder under submit/ has more than 12 files", () => {
  const folders = FILES.filter((file) => file.startsWith("submit/")).map((file) => dirname(file));
  expect(
    new Set(folders.filter((folder) => folders.filter((other) => other === folder).length > 12)),
  ).toEqual(new Set());
});

test("no exported name means two things", () => {
  const names = FILES.flatMap((file) => {
    const exported = SOURCES.get(file).statements.filter(({ modifiers }) =>
      modifiers?.some(({ kind }) => kind === ts.SyntaxKind.ExportKeyword),
    );
    return [...new Set(exported.map((each) => (each.declarationList?.declarations[0] ?? each).name.text))];
  });
  expect(names).toContain("JobSpec");
  expect(names.filter((name, at) => names.indexOf(name) !== at)).toEqual([]);
});

test("processes are started in one file, and signalled in two", () => {
  const having = (pattern) => FILES.filter((file) => pattern.test(SOURCES.get(file).text));
  expect(having(/child_process/)).toEqual(["system/spawn.ts"]);
  expect(having(/\.kill\((?!process\.pid|pid, 0)/).sort()).toEqual(["system/signals.ts", "system/spawn.ts"]);
});

/** The files that name one of `words` in their code. Comments, and the texts of the help and of hints, do not count. */
function naming(words) {
  const isHelp = (node) =>
    ts.findAncestor(
      node,
      (up) =>
        ts.isPropertyAssignment(up) && /^(summary|usage|details|examples|help|hint)$/.test(up.name.text),
    );
  const names = (node) => !ts.isSourceFile(node) && words.test(node.text ?? "") && !isHelp(node);
  return FILES.filter((file) => nodesOf(SOURCES.get(file)).some(names)).sort();
}

test("a scheduler is named only in its own folder and the tables", () => {
  const words =
    /slurm|sbatch|\bsrun|\bs(cancel|queue|acct|control)\b|grid ?engine|SGE_|\bq(sub|stat|rsh)\b|\bpbs|\blsf|LSB_|bsub|flux|condor|kube/i;
  const elsewhere = naming(words).filter(
    (file) => !/^schedulers\/(?!kit\/)\w+\/|^hooks\/|^units\/scheduler/.test(file),
  );
  const allowed = [
    // The hooks, here and in hooks/, are for Grid Engine alone. They need leases, so its folder cannot have them.
    "cli/commands/hook.ts",
    // They offer what one scheduler alone has: counting manifests, and submitit's parameters.
    "cli/commands/count.ts",
    "cli/commands/fit.ts",
    "index.ts",
    // A profile has a section for each dialect.
    "request/profile-format.ts",
    "request/profile.ts",
    // Flux is also a framework, and a launcher under any scheduler.
    "job/launchers.ts",
    "plan/frameworks/flux.ts",
    "plan/frameworks/table.ts",
    "plan/types.ts",
    // Flux would read its marker inside any quoted word.
    "schedulers/kit/write-directives.ts",
  ];
  expect(elsewhere).toEqual(allowed.toSorted());
});

test("a GPU vendor is named only in node/, and where a scheduler spells its cards", () => {
  const elsewhere = naming(/nvidia|cuda|\bamd|rocr|\bintel\b|ZE_AFF/i).filter(
    (file) => !/^node\/|^schedulers\/(?!kit\/|tables\/)\w+\/|^hooks\//.test(file),
  );
  expect(elsewhere).toEqual(["request/profile-format.ts"]);
});

test("detection loads no rendering, parsing or submitting code", () => {
  const loaded = new Set(["cli/entries/job.ts"]);
  for (const file of loaded) {
    for (const { to, typeOnly } of importsOf(file)) if (!typeOnly) loaded.add(to);
  }
  expect(loaded).toContain("schedulers/slurm/detect.ts");
  expect(
    [...loaded].filter((file) =>
      /^(request|submit|plan|lease|run)\/|^schedulers\/.*(render|parse|control)/.test(file),
    ),
  ).toEqual([]);
});
