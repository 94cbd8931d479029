// Builds dist/: the command, the library and, with --types, its declarations.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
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

for (const name of readdirSync("dist")) if (name.endsWith(".cache")) rmSync(`dist/${name}`);
for (const [name, entry] of Object.entries({ cli: "src/cli/main.ts", job: "src/cli/quick.ts" })) {
  bundle(entry, `dist/${name}.cjs`);
  writeFileSync(`dist/${name}.${process.version}-${process.arch}.cache`, bytecode(`dist/${name}.cjs`));
}

// The installed command is both a shell script and JavaScript: the shell reads the front, and Node
// sees it as a comment.
bundle("src/cli/load.ts", "dist/allot.cjs", { minify: true });
const script = front('"${ALLOT_NODE:-node}" -- "$0"');
if (script.includes("*/")) throw new Error("front.sh must not contain */");
const code = readFileSync("dist/allot.cjs", "utf8");
writeFileSync("dist/allot.cjs", `#!/usr/bin/env /bin/sh\n":" /*\n${script}*/;\n${code}`);
chmodSync("dist/allot.cjs", 0o755);

/** Every function of a bundle, compiled, wrapped as src/cli/load.ts wraps it. */
function bytecode(path) {
  const text = readFileSync(path, "utf8");
  setFlagsFromString("--no-lazy");
  const compiled = new Script(`(function (require, __filename, __dirname) {${text}\n})`);
  // V8 refuses a cache that was made under other flags.
  setFlagsFromString("--lazy");
  return compiled.createCachedData();
}
