import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { contest } from "../lease/referee.js";
import { box } from "../lease/support.js";
import { exec, ROOT, scratch } from "../support/allot.js";

const as = (uid) => ["setpriv", `--reuid=${uid}`, `--regid=${uid}`, "--clear-groups"];
const CONTAINER = ["unshare", "--pid", "--net", "--ipc", "--mount-proc", "--fork"];
const launchers = [[], as(61001), as(61002), as(61003), as(61004), CONTAINER, [...CONTAINER, ...as(61005)]];

const RELEASE = "f229331";
const SOURCES = ["src", "scripts", "package.json"];
/** A shallow clone or an archive does not have it. */
const hasRelease = spawnSync("git", ["cat-file", "-e", `${RELEASE}^{tree}`], { cwd: ROOT }).status === 0;

/** A build that every user can read, with the given pieces of the source replaced. */
function build(edits = []) {
  const dir = scratch();
  for (const name of SOURCES) cpSync(join(ROOT, name), join(dir, name), { recursive: true });
  for (const [file, from, to] of edits) {
    const text = readFileSync(join(dir, file), "utf8");
    expect(text).toContain(from);
    writeFileSync(join(dir, file), text.replace(from, to));
  }
  return buildIn(dir);
}

function buildRelease() {
  const dir = scratch();
  const input = execFileSync("git", ["archive", RELEASE, ...SOURCES], { cwd: ROOT, maxBuffer: 2 ** 28 });
  execFileSync("tar", ["-x"], { cwd: dir, input });
  return buildIn(dir);
}

function buildIn(dir) {
  symlinkSync(join(ROOT, "node_modules"), join(dir, "node_modules"));
  execFileSync(process.execPath, ["scripts/build.mjs"], { cwd: dir });
  rmSync(join(dir, "node_modules"));
  return join(dir, "dist/allot.cjs");
}

const stress = (allot, older?) => contest({ crowd: 100, total: 200, allot, older, launchers });

const half = hasRelease
  ? `from ${RELEASE}`
  : `with no time limit, since this checkout's history lacks ${RELEASE}`;

test(`100 contenders, half ${half}, as six users, in and out of namespaces, passing each other and killed at random, never share a card`, async () => {
  if (!hasRelease) console.warn(`${RELEASE} cannot be built here, so today's build stands in for it`);
  const allot = build();
  const tally = await stress(allot, hasRelease ? buildRelease() : allot);
  expect(tally.faults).toEqual([]);
  expect(tally.grants).toBeGreaterThan(150);
  expect(tally.olderGrants).toBeGreaterThan(60);
  expect(tally.passes).toBeGreaterThan(0);
  expect(tally.kills).toBeGreaterThan(60);
  console.log(tally);
});

test("the same test fails once the line and the second look are taken out", async () => {
  const { faults } = await stress(
    build([
      ["src/lease/line/queue-position.ts", "ahead(need, id, tickets)", "[]"],
      ["src/lease/line/acquire.ts", "hasRoom({ ...need, candidates: chosen }, others)", "true"],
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
