// Compiling a bundle takes longer than detection itself, so the build keeps V8's bytecode beside each.
// It serves the Node version that built it; any other compiles the source.
const { existsSync, readFileSync } = require("node:fs");
const { Script } = require("node:vm");

const cacheOf = (file) => `${file}.${process.version}-${process.arch}.cache`;

function compile(file, cachedData) {
  const source = `(function (exports, require, module, __filename, __dirname) {${readFileSync(file, "utf8")}\n})`;
  return new Script(source, { filename: file, cachedData });
}

/** The exports of a bundle, or nothing where there is no bytecode for this Node. */
function loadCached(directory, name, require) {
  const file = `${directory}/${name}`;
  if (!existsSync(cacheOf(file))) return undefined;
  return evaluate(compile(file, readFileSync(cacheOf(file))), directory, file, require);
}

function evaluate(script, directory, file, require) {
  const bundle = { exports: {} };
  script.runInThisContext()(bundle.exports, require, bundle, file, directory);
  return bundle.exports;
}

module.exports = { cacheOf, compile, evaluate, loadCached };
