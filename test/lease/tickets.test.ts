import { execFileSync } from "node:child_process";
import {
  chmodSync,
  closeSync,
  existsSync,
  mkdirSync,
  openSync,
  readFileSync,
  rmSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { leaseStatus } from "../../src/lease/status.js";
import { scratch } from "../support/allot.js";
import { box, queue, take, uuid } from "./support.js";

const now = { wait: false };
const name = (n) => `${String(n).padStart(16, "0")}-00000000`;

/** A ticket for one whole card, spelt out so that no change to the format goes unnoticed. */
function examples() {
  const card = { key: uuid(0), uuid: uuid(0), address: "0000:10:00.0", part: false };
  const request = {
    version: 1,
    user: "user1",
    pid: 41207,
    command: "python train.py",
    line: "",
    gpus: 1,
    share: false,
    wants: [card],
    cpus: 4,
    cpuSet: "0-63",
    capacity: { cpus: 64, memoryBytes: 549755813888 },
  };
  const claim = {
    version: 1,
    since: 1767225600000,
    within: [],
    gpus: [{ ...card, bytes: null }],
    cpus: 4,
    cpuSet: "0-63",
    until: null,
    boot: null,
  };
  return { request, claim };
}

/** A ticket as another program would write it. Returns the way to end it. */
function plant(env, id, files) {
  const path = join(env.ALLOT_LEASE_DIR, id);
  mkdirSync(path, { recursive: true });
  execFileSync("mkfifo", ["hold"], { cwd: path });
  for (const [file, value] of Object.entries(files)) {
    writeFileSync(join(path, `${file}.json`), typeof value === "string" ? value : JSON.stringify(value));
  }
  const open = [openSync(join(path, "hold"), "r+")];
  const end = () => open.splice(0).forEach(closeSync);
  onTestFinished(end);
  return end;
}

test("a ticket in format 1 is honoured, with any keys that later releases add", async () => {
  const env = box(2);
  const { request, claim } = examples();
  plant(env, name(1), { request: { ...request, added: 1 }, claim: { ...claim, added: [] } });
  const held = await take(env, now);
  expect(held.cards).toEqual([1]);
  expect((await leaseStatus(env)).leases[0]).toMatchObject({ user: "user1", gpuIds: ["0"], cpus: 4 });
  for (const [file, example] of Object.entries({ request, claim })) {
    const written = JSON.parse(readFileSync(join(env.ALLOT_LEASE_DIR, held.id, `${file}.json`), "utf8"));
    expect(Object.keys(written).sort()).toEqual(Object.keys(example).sort());
  }
});

test.each([
  ["cut short", '{"version":1,"gp'],
  ["empty", ""],
  ["of the wrong shape", '{"version":1,"gpus":[null]}'],
  ["from a later format", '{"version":2}'],
])("a live claim that is %s holds everything until it ends", async (_, claim) => {
  const env = box(2);
  const end = plant(env, name(1), { request: "[]", claim });
  const next = await queue(env);
  expect(next.said[0]).toContain(`${name(1)} is damaged or from a later allot`);
  expect((await leaseStatus(env)).gpus[1].state).toBe("unknown");
  end();
  expect((await next.granted).cards).toEqual([0]);
});

test("stray files, links and dead tickets are passed over, and only dead tickets are removed", async () => {
  const env = box(1);
  const at = (...parts) => join(env.ALLOT_LEASE_DIR, ...parts);
  const { claim } = examples();
  const elsewhere = { ALLOT_LEASE_DIR: scratch() };
  plant(elsewhere, name(9), { claim });
  const outside = join(elsewhere.ALLOT_LEASE_DIR, name(9));
  plant(env, name(1), { claim })();
  plant(env, name(2), { claim: "\0\0" })();
  writeFileSync(at("notes.txt"), "mine");
  writeFileSync(at(name(3)), "");
  symlinkSync(outside, at(name(4)));
  symlinkSync(at(name(5)), at(name(5)));
  for (const n of [6, 7, 8]) mkdirSync(at(name(n)));
  symlinkSync(join(outside, "hold"), at(name(6), "hold"));
  writeFileSync(at(name(6), "claim.json"), JSON.stringify(claim));
  writeFileSync(at(name(7), "hold"), "not a pipe");
  execFileSync("mkfifo", [at(name(7), "claim.json"), at("pipe")]);
  mkdirSync(at(name(8), "hold"));

  expect((await take(env, now)).gpuIds).toEqual([uuid(0)]);
  expect([at(name(1)), at("notes.txt"), join(outside, "claim.json")].map((path) => existsSync(path))).toEqual(
    [false, true, true],
  );
});

test("another user's text cannot drive the terminal", async () => {
  const env = box(1);
  const { request, claim } = examples();
  plant(env, name(1), { claim, request: { ...request, user: "a\x1b[2J", command: "x\n\x9b1m" } });
  const { message } = await take(env, now).catch((error) => error);
  expect(message).toMatch(/CPUs: a \[2J, for \w+, x {2}1m$/);
});

test("a ticket can be read by everyone, whatever the umask", async () => {
  const env = box(1);
  const mask = process.umask(0o077);
  const { id } = await take(env).finally(() => process.umask(mask));
  const modes = ["", "hold", "keep", "wait", "claim.json", "request.json"].map(
    (file) => statSync(join(env.ALLOT_LEASE_DIR, id, file)).mode & 0o777,
  );
  expect(modes).toEqual([0o755, 0o644, 0o644, 0o644, 0o644, 0o644]);
});

test("a directory that cannot serve is refused, and one that anyone can empty is pointed out", async () => {
  const env = box(1);
  writeFileSync(env.ALLOT_LEASE_DIR, "");
  await expect(take(env)).rejects.toThrow("it is not a directory");
  rmSync(env.ALLOT_LEASE_DIR);
  mkdirSync(env.ALLOT_LEASE_DIR);
  chmodSync(env.ALLOT_LEASE_DIR, 0o777);
  const { couldEndLeases, warnings } = await leaseStatus(env);
  expect(couldEndLeases).toBe("every user");
  expect(warnings.at(-1)).toContain(`sudo install -d -o root -g root -m 1777 ${env.ALLOT_LEASE_DIR}`);
});
