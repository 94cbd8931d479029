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
  // Loading a part costs more than the little that it spares.
  "--min-chunk-size=200000",
  // Most runs end before compiling to machine code would pay.
  "--compile-jit-policy=20",
  "--no-compile-autoload-dotenv",
  "--no-compile-autoload-bunfig",
];
const defines = Object.entries(bundleOptions.define).map(([name, value]) => `--define=${name}=${value}`);
const compile = (...more) =>
  execFileSync(
    bun,
    ["build", "src/cli/main.ts", ...flags, ...defines, ...more, "--outfile=dist-exe/allot-bin"],
    {
      stdio: ["ignore", 2, 2],
    },
  );

// The bytecode of the commands that start in every task is laid side by side, so that fewer pages are read.
compile();
const orders = [
  ["job", "--json"],
  ["run", "--tasks", "2", "--", "true"],
].map((words) => {
  const file = `dist-exe/${words[0]}.order`;
  execFileSync("dist-exe/allot-bin", words, {
    env: { PATH: "/usr/bin:/bin", BUN_BYTECODE_ORDER_OUT: file },
    stdio: ["ignore", "ignore", 2],
  });
  return file;
});
compile(`--bytecode-order=${orders.join()}`);
for (const file of orders) rmSync(file);

const locate = `allot_bin=$0
[ -h "$0" ] && allot_bin=$(command -p readlink -f "$0")
case $allot_bin in */*) ;; *) allot_bin=./$allot_bin ;; esac
`;
writeFileSync("dist-exe/allot", `#!/bin/sh\n${locate}${front('"${allot_bin%/*}/allot-bin"')}`, {
  mode: 0o755,
});
