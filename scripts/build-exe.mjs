// Builds dist-exe/: allot-bin, which holds its own runtime, and the shell front `allot` beside it.
import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { bundleOptions, front, root } from "./bundle.mjs";
import { compile } from "./compile.mjs";

process.chdir(root);
rmSync("dist-exe", { recursive: true, force: true });
mkdirSync("dist-exe");
const defines = Object.entries(bundleOptions.define).map(([name, value]) => `--define=${name}=${value}`);
const build = (...more) => compile("src/cli/main.ts", "dist-exe/allot-bin", [...defines, ...more]);

// The bytecode of the commands that start in every task is laid side by side, so that fewer pages are read.
// So it is built twice: the first build runs those commands, to learn their order.
build();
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
build(`--bytecode-order=${orders.join()}`);
for (const file of orders) rmSync(file);

const locate = `allot_bin=$0
[ -h "$0" ] && allot_bin=$(command -p readlink -f "$0")
case $allot_bin in */*) ;; *) allot_bin=./$allot_bin ;; esac
`;
writeFileSync("dist-exe/allot", `#!/bin/sh\n${locate}${front('"${allot_bin%/*}/allot-bin"')}`, {
  mode: 0o755,
});
