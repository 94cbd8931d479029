import { parsed } from "../host/host.js";
import type { Host } from "../host/types.js";

/** This process's cgroup for one controller. */
export interface Cgroup {
  version: 1 | 2;
  /** Its own directory first, then each ancestor up to the mount. */
  directories: string[];
}

interface Membership {
  controllers: string[];
  path: string;
}

interface Mount {
  version: 1 | 2;
  root: string;
  point: string;
  options: string[];
}

/** Returns a look-up by controller, since one machine can have some on v1 and others on v2. */
export function findCgroups(host: Host): (controller: string) => Cgroup | undefined {
  const memberships = readMemberships(host);
  const mounts = memberships.length > 0 ? readMounts(host) : [];
  return (controller) => {
    const v1 = memberships.find(({ controllers }) => controllers.includes(controller));
    const path = (v1 ?? memberships.find(({ controllers }) => controllers[0] === ""))?.path;
    if (path === undefined) return undefined;
    const candidates = mounts.filter(({ version, options }) =>
      v1 ? options.includes(controller) : version === 2,
    );
    // The widest view shows the most ancestors.
    const mount =
      candidates
        .filter(({ root }) => contains(root, path))
        .sort((a, b) => a.root.length - b.root.length)[0] ?? candidates[0];
    return mount && { version: mount.version, directories: ancestors(mount, path) };
  };
}

function contains(root: string, path: string): boolean {
  return root === "/" || path === root || path.startsWith(`${root}/`);
}

function ancestors({ root, point }: Mount, path: string): string[] {
  const names = contains(root, path) ? path.slice(root.length).split("/").filter(Boolean) : [];
  // Outside the mounted part, as after entering a cgroup namespace, only the mount itself can be read.
  if (names.includes("..")) return [point];
  const directories = [point];
  for (const name of names) directories.unshift(`${directories[0]}/${name}`);
  return directories;
}

function readMemberships(host: Host): Membership[] {
  const lines = host.read("/proc/self/cgroup")?.split("\n").filter(Boolean) ?? [];
  return lines.flatMap((line) => {
    const match = parsed(
      host,
      "a line of /proc/self/cgroup",
      line,
      (text) => /^\d+:([^:]*):(\/.*)$/.exec(text) ?? undefined,
    );
    return match ? [{ controllers: (match[1] ?? "").split(","), path: match[2] ?? "/" }] : [];
  });
}

function readMounts(host: Host): Mount[] {
  const text = host.read("/proc/self/mountinfo");
  const mounts: Mount[] = [];
  for (const line of text?.split("\n") ?? []) {
    // The source can be any word, so only the type after the dash tells a cgroup mount.
    const dash = line.indexOf(" - cgroup");
    if (dash < 0) continue;
    const [, , , root, point] = line.slice(0, dash).split(" ");
    const [type, , options = ""] = line.slice(dash + 3).split(" ");
    if (!root || !point || (type !== "cgroup" && type !== "cgroup2")) continue;
    const version = type === "cgroup" ? 1 : 2;
    mounts.push({ version, root: decode(root), point: decode(point), options: options.split(",") });
  }
  if (mounts.length === 0)
    parsed(host, "/proc/self/mountinfo", text, (all) => all.includes(" - ") || undefined);
  return mounts;
}

function decode(field: string): string {
  if (!field.includes("\\")) return field;
  return field.replace(/\\([0-7]{3})/g, (_, octal: string) => String.fromCharCode(Number.parseInt(octal, 8)));
}
