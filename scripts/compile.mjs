// How Bun makes an executable. The benchmark makes an empty one in the same way, as the floor for a start.
import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { root } from "./bundle.mjs";

const FLAGS = [
  "--compile",
  "--bytecode",
  "--minify",
  // Each command then loads only its own part.
  "--format=esm",
  "--splitting",
  // Loading a part costs more than the little that it spares.
  "--min-chunk-size=200000",
  // Most runs end before compiling to machine code would pay.
  "--compile-jit-policy=20",
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
];

/** Bun's install script moves the binary out of its platform's package. Where scripts are off, it stays there. */
function findBun() {
  const modules = join(root, "node_modules");
  const unmoved = readdirSync(join(modules, "@oven"))
    .filter((name) => !name.includes("musl"))
    .map((name) => join(modules, "@oven", name, "bin/bun"));
  const bun = [...unmoved, join(modules, "bun/bin/bun.exe")].find(
    (path) => spawnSync(path, ["--version"]).status === 0,
  );
  if (!bun) throw new Error("Bun has no build for this platform");
  return bun;
}

export function compile(entry, outfile, more = []) {
  const args = ["build", entry, ...FLAGS, ...more, `--outfile=${outfile}`];
  execFileSync(findBun(), args, { stdio: ["ignore", 2, 2] });
}
