import { execFileSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { contest } from "../lease/referee.js";
import { box } from "../lease/support.js";
import { exec, ROOT, scratch } from "../support/allot.js";

const as = (uid) => ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"];
const CONTAINER = ["unshare", "--pid", "--net", "--ipc", "--mount-proc", "--fork"];
const launchers = [[], as(61001), as(61002), as(61003), as(61004), CONTAINER, [...CONTAINER, ...as(61005)]];

/** A build that every user can read, with the given pieces of the source replaced. */
function build(edits = []) {
  const dir = scratch();
  for (const name of ["src", "scripts", "package.json"])
    cpSync(join(ROOT, name), join(dir, name), { recursive: true });
  symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
  for (const [file, from, to] of edits) {
    const text = readFileSync(join(dir, file), "utf8");
    expect(text).toContain(from);
    writeFileSync(join(dir, file), text.replace(from, to));
  }
  execFileSync(process.execPath, ["scripts/build.mjs"], { cwd: dir });
  rmSync(join(dir, "node_modules"));
  return join(dir, "dist/allot.cjs");
}

const stress = (allot) => contest({ crowd: 100, total: 200, allot, launchers });

test("100 contenders, as six users, in and out of namespaces and killed at random, never share a card", async () => {
  const { faults, grants, kills } = await stress(build());
  expect(faults).toEqual([]);
  expect(grants).toBeGreaterThan(150);
  expect(kills).toBeGreaterThan(60);
});

test("the same test fails once the line and the second look are taken out", async () => {
  const { faults } = await stress(
    build([
      ["src/lease/line/queue-position.ts", "ahead(need, id, tickets)", "[]"],
      ["src/lease/line/acquire.ts", "!hasRoom({ ...need, candidates: chosen }, others)", "false"],
    ]),
  );
  expect(faults[0]).toMatch(/^double grant/);
});

test("the directory's maker can end others' leases, until the documented command makes it root's", async () => {
  const [allot, env] = [build(), box(2)];
  const run = (uid, ...words) => exec("setpriv", [...as(uid).slice(1), ...words], { env, cwd: "/" });
  const reserve = async (uid) =>
    JSON.parse((await run(uid, allot, "reserve", "--time", "1h", "--json")).stdout).id;
  await reserve(65534);
  const id = await reserve(61001);
  const ticket = join(env.ALLOT_LEASE_DIR, id);
  const before = await run(61001, allot, "leases");
  expect(before.stderr).toContain("nobody could end anyone's lease");
  expect((await run(65534, "sh", "-c", 'mv "$0" "$0.x" && mv "$0.x" "$0"', ticket)).status).toBe(0);

  const [, command] = /sudo (.*)/.exec(before.stderr);
  expect(readFileSync(join(ROOT, "docs/leases.md"), "utf8")).toContain(
    command.replace(env.ALLOT_LEASE_DIR, "/var/tmp/allot-leases"),
  );
  execFileSync("sh", ["-c", command]);
  expect((await run(61001, allot, "leases")).stderr).toBe("");
  for (const words of [
    ["mv", ticket, `${ticket}.x`],
    ["rm", "-rf", ticket],
    [allot, "release", id],
  ]) {
    expect((await run(65534, ...words)).status).toBe(1);
  }
  expect((await run(61002, allot, "run", "--gpus", "1", "--no-wait", "true")).status).toBe(75);
  expect((await run(0, allot, "release", id)).status).toBe(0);
  expect((await run(61002, allot, "run", "--gpus", "1", "--no-wait", "true")).status).toBe(0);
});
