// What Node runs of dist/allot.cjs. Compiling a bundle takes longer than `allot job` itself, so the
// build keeps V8's bytecode beside each. Any other Node finds none for itself, and compiles the source.
import { existsSync, readFileSync } from "node:fs";
import { Script } from "node:vm";

const bundle = `${__dirname}/${process.argv[2] === "job" ? "job" : "cli"}`;
const cache = `${bundle}.${process.version}-${process.arch}.cache`;
const filename = `${bundle}.cjs`;
const cachedData = existsSync(cache) ? readFileSync(cache) : undefined;
const source = `(function (require, __filename, __dirname) {${readFileSync(filename, "utf8")}\n})`;
new Script(source, { filename, cachedData }).runInThisContext()(require, __filename, __dirname);
