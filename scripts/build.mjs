// Builds dist/: the command, the library and, with --types, its declarations.
//
// allot starts once in every task, often from a network file system. So `job` and `run` each have a bundle of their
// own, and other commands evaluate only their own part of cli.cjs. For that to hold, no module does work when it is
// loaded, and a library or a heavy part of Node is loaded by `require` inside the function that needs it.
import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { setFlagsFromString } from "node:v8";
import { buildSync } from "esbuild";
import { bundleOptions, front, root } from "./bundle.mjs";
import { cacheOf, compile, evaluate } from "./loaders/cached.cjs";

process.chdir(root);
const require = createRequire(import.meta.url);
const bundle = (entry, outfile, options) =>
  buildSync({ ...bundleOptions, packages: "external", entryPoints: [entry], outfile, ...options });

// V8 knows a cache's source only by its length, so one from an earlier build must not stay.
mkdirSync("dist", { recursive: true });
for (const name of readdirSync("dist")) if (name.endsWith(".cache")) rmSync(`dist/${name}`);

// Bytecode takes time to load too, so the large bundles keep only that of their top level, and of detection.
withBytecode("src/index.ts", "dist/library.cjs", { warm: (library) => library.getJob({ env: {} }) });
withBytecode("src/cli/main.ts", "dist/cli.cjs", {});
withBytecode("src/cli/entries/job.ts", "dist/job.cjs", { whole: true });
withBytecode("src/cli/entries/run.ts", "dist/run.cjs", { whole: true });

// One CommonJS copy serves `import` and `require`, so `instanceof AllotError` holds across both.
bundle("scripts/loaders/index.cjs", "dist/index.cjs", { external: ["./library.cjs"] });
const names = Object.keys(require("../dist/library.cjs")).join(", ");
writeFileSync("dist/index.js", `import library from "./index.cjs";\nexport const { ${names} } = library;\n`);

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

// The installed command is both a shell script and JavaScript: the shell reads the front, and Node
// sees it as a comment. publint wants env on the first line, and the full path works on any PATH.
bundle("scripts/loaders/command.cjs", "dist/allot.cjs");
const script = front('"${ALLOT_NODE:-node}" -- "$0"');
if (script.includes("*/")) throw new Error("front.sh must not contain */");
const code = readFileSync("dist/allot.cjs", "utf8");
writeFileSync("dist/allot.cjs", `#!/usr/bin/env /bin/sh\n":" /*\n${script}*/;\n${code}`);
chmodSync("dist/allot.cjs", 0o755);

function withBytecode(entry, file, { whole = false, warm }) {
  bundle(entry, file, { minify: whole });
  // esbuild escapes all but regular expressions, and one wide character makes V8 keep the whole text wide.
  const escaped = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
  writeFileSync(file, readFileSync(file, "utf8").replace(/[\x80-\uffff]/g, escaped));
  setFlagsFromString(whole ? "--no-lazy" : "--lazy");
  const compiled = compile(file);
  // V8 refuses a cache that was made under other flags.
  setFlagsFromString("--lazy");
  warm?.(evaluate(compiled, `${root}dist`, file, require));
  writeFileSync(cacheOf(file), compiled.createCachedData());
}
