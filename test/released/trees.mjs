// A stored tree as one JSON object, since git keeps neither pipes nor modes, and as text with placeholders.
import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { hostname, userInfo } from "node:os";
import { dirname, join } from "node:path";

/** What tells this machine and user from others, by the JSON key that holds it. */
export const identity = () => ({
  host: hostname(),
  user: userInfo().username,
  boot: fs.readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim(),
  space: fs.readlinkSync("/proc/self/ns/pid"),
});

/** Each path gives [kind, mode, text or a link's target]. */
export function readTree(root) {
  const paths = fs.readdirSync(root, { recursive: true, encoding: "utf8" }).sort();
  const tree = {};
  for (const path of paths) {
    if (tree[dirname(path)]?.[0] === "link" || (path.includes("/") && !tree[dirname(path)])) continue;
    const [full, stat] = [join(root, path), fs.lstatSync(join(root, path))];
    const mode = (stat.mode & 0o7777).toString(8);
    if (stat.isSymbolicLink()) tree[path] = ["link", mode, fs.readlinkSync(full)];
    else if (stat.isFile()) tree[path] = ["file", mode, fs.readFileSync(full, "utf8")];
    else tree[path] = [stat.isFIFO() ? "pipe" : "directory", mode];
  }
  return tree;
}

export function writeTree(root, tree) {
  for (const [path, [kind, mode, text]] of Object.entries(tree)) {
    const full = join(root, path);
    if (kind === "link") fs.symlinkSync(text, full);
    else if (kind === "file") fs.writeFileSync(full, text);
    else if (kind === "pipe") execFileSync("mkfifo", [full]);
    else fs.mkdirSync(full, { recursive: true });
    if (kind !== "link") fs.chmodSync(full, mode);
  }
}
