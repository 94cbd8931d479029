// What the Node build and the executable's build share.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("..", import.meta.url));
const read = (path) => readFileSync(root + path, "utf8");

export const bundleOptions = {
  bundle: true,
  platform: "node",
  target: "node20",
  format: "cjs",
  logLevel: "warning",
  // All is CommonJS. A real import() would start Node's ES module loader, which costs more than all of detection.
  supported: { "dynamic-import": false },
  define: { ALLOT_VERSION: JSON.stringify(JSON.parse(read("package.json")).version) },
};

/** The shell front, without its comments, starting allot by the shell words `runtime`. */
export function front(runtime) {
  return read("src/run/front.sh")
    .replace(/^ *#.*\n/gm, "")
    .replaceAll("RUNTIME", () => runtime);
}
