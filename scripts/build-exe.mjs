// Builds dist-exe/: allot-bin, which holds its own runtime, and the shell front `allot` beside it.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { bundleOptions, front, root } from "./bundle.mjs";

process.chdir(root);
// Bun's install script moves the binary out of its platform's package. Where scripts are off, it stays there.
const unmoved = readdirSync("node_modules/@oven")
  .filter((name) => !name.includes("musl"))
  .map((name) => `node_modules/@oven/${name}/bin/bun`);
const bun = [...unmoved, "node_modules/bun/bin/bun.exe"].find(
  (path) => spawnSync(path, ["--version"]).status === 0,
);
if (!bun) throw new Error("Bun has no build for this platform");

rmSync("dist-exe", { recursive: true, force: true });
mkdirSync("dist-exe");
const flags = [
  "--compile",
  "--bytecode",
  "--minify",
  // Each command then loads only its own part.
  "--format=esm",
  "--splitting",
  // Most runs end before compiling to machine code would pay.
  "--compile-jit-policy=20",
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
];
const defines = Object.entries(bundleOptions.define).map(([name, value]) => `--define=${name}=${value}`);
execFileSync(bun, ["build", "src/cli/main.ts", ...flags, ...defines, "--outfile=dist-exe/allot-bin"], {
  stdio: ["ignore", 2, 2],
});

const locate = `allot_bin=$0
[ -h "$0" ] && allot_bin=$(command -p readlink -f "$0")
case $allot_bin in */*) ;; *) allot_bin=./$allot_bin ;; esac
`;
writeFileSync("dist-exe/allot", `#!/bin/sh\n${locate}${front('"${allot_bin%/*}/allot-bin"')}`, {
  mode: 0o755,
});
