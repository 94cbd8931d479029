// Builds dist/: the command, the library and, with --types, its declarations.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { buildSync } from "esbuild";
import { bundleOptions, front, root } from "./bundle.mjs";

process.chdir(root);
const require = createRequire(import.meta.url);
const bundle = (entry, outfile, options) =>
  buildSync({ ...bundleOptions, packages: "external", entryPoints: [entry], outfile, ...options });

// One CommonJS copy serves `import` and `require`, so `instanceof AllotError` holds across both.
bundle("src/index.ts", "dist/index.cjs");
const names = Object.keys(require("../dist/index.cjs"));
writeFileSync("dist/index.js", `export { ${names.join(", ")} } from "./index.cjs";\n`);

if (process.argv.includes("--types")) {
  rmSync("dist/types", { recursive: true, force: true });
  const emit = ["--declaration", "--emitDeclarationOnly", "--outDir", "dist/types"];
  execFileSync(process.execPath, [require.resolve("typescript/bin/tsc"), ...emit], {
    stdio: ["ignore", 2, 2],
  });
  writeFileSync("dist/types/package.json", '{ "type": "commonjs" }\n');
  writeFileSync("dist/index.d.cts", 'export * from "./types/index.js";\n');
  cpSync("dist/index.d.cts", "dist/index.d.ts");
}

bundle("src/cli/main.ts", "dist/cli.cjs");

// The installed command is both a shell script and JavaScript: the shell reads the front, and Node
// sees it as a comment. Only `job` is bundled with it, since Node parses all that it loads.
bundle("src/cli/quick.ts", "dist/allot.cjs", { external: ["./cli.cjs"], minify: true });
const script = front('"${ALLOT_NODE:-node}" -- "$0"');
if (script.includes("*/")) throw new Error("front.sh must not contain */");
const code = readFileSync("dist/allot.cjs", "utf8");
writeFileSync("dist/allot.cjs", `#!/bin/sh\n":" /*\n${script}*/;\n${code}`);
chmodSync("dist/allot.cjs", 0o755);
