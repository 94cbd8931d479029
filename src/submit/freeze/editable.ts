// An editable install names the real tree in Python's own files, where no copy can take its place.

import { readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { namesIn, readOrEmpty } from "../../system/files.js";
import { onPath } from "../../system/programs.js";
import type { Env } from "../../units/env.js";
import { shellLine } from "../../units/shell.js";
import type { FrozenPaths } from "./redirect.js";

/** What pip, uv, Poetry and `setup.py develop` leave: a list of directories, or a finder with a table of packages. */
const PATH_FILE = /\.pth$/;
const FINDER = /^_.*editable.*\.py$/;

interface PythonUse {
  command: readonly string[];
  /** The job's variables. */
  env: Env;
  cwd: string;
  root: string;
}

/** It reads the environments that the job is likely to use, and starts no Python. */
export function editableWarnings(paths: FrozenPaths, use: PythonUse): string[] {
  const searched = (use.env.PYTHONPATH ?? "")
    .split(":")
    .flatMap((path) => (path ? resolve(use.cwd, path) : []));
  const files = sitesOf(use).flatMap((site) =>
    listed(site).flatMap((name) => (PATH_FILE.test(name) || FINDER.test(name) ? join(site, name) : [])),
  );
  return files.flatMap((file) => {
    const named = paths.in(readOrEmpty(() => readFileSync(file, "utf8")));
    const directories = named.map((path) => (PATH_FILE.test(file) ? resolve(path) : dirname(path)));
    const live = directories.find((directory) => !searched.includes(directory));
    if (live === undefined) return [];
    const flag = shellLine(["--env", `PYTHONPATH=${[live, ...searched].join(":")}`]);
    return [
      `an editable install (${file}) still imports the live code in ${live}; ${flag} puts the frozen code first`,
    ];
  });
}

function sitesOf({ command, env, cwd, root }: PythonUse): string[] {
  const [program = "python"] = command;
  const programs = [program, "python", "python3"].map((name) =>
    name.includes("/") ? resolve(cwd, name) : onPath(name, env),
  );
  const prefixes = [
    ...programs.map((path) => path && dirname(dirname(path))),
    env.VIRTUAL_ENV,
    env.CONDA_PREFIX,
    env.HOME && join(env.HOME, ".local"),
    "/usr/local",
    ...[cwd, root].flatMap((directory) => [join(directory, ".venv"), join(directory, "venv")]),
  ];
  const libraries = new Set(prefixes.flatMap((prefix) => (prefix ? resolve(prefix, "lib") : [])));
  return [...libraries].flatMap((library) =>
    listed(library)
      .filter((name) => name.startsWith("python"))
      .flatMap((python) => ["site-packages", "dist-packages"].map((name) => join(library, python, name))),
  );
}

/** An environment that cannot be read gives no warning. */
function listed(directory: string): string[] {
  try {
    return namesIn(directory);
  } catch {
    return [];
  }
}
