// Makes a checkout ready to run: installs and builds, each only when it is out of date.
// Everything goes to stderr, so that `npm start` leaves stdout to the command.
import { spawnSync } from "node:child_process";
import { readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

const root = fileURLToPath(new URL("..", import.meta.url));
const force = process.argv.includes("--force");
const changed = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

function step(command, args) {
  const shell = process.platform === "win32" && command === "npm";
  const { status } = spawnSync(command, args, { cwd: root, stdio: ["ignore", 2, 2], shell });
  if (status !== 0) process.exit(status ?? 1);
}

if (changed("node_modules/esbuild/package.json") === 0)
  step("npm", ["ci", "--ignore-scripts", "--include=dev"]);

const inputs = ["src", "scripts"].flatMap((dir) =>
  readdirSync(join(root, dir), { recursive: true }).map((name) => join(dir, name)),
);
if (force || Math.max(...[...inputs, "package.json"].map(changed)) > changed("dist/allot.cjs")) {
  step(process.execPath, ["scripts/build.mjs", ...(force ? ["--types"] : [])]);
}
