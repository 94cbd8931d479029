import { spawn } from "node:child_process";
import { existsSync, readdirSync, rmSync, utimesSync } from "node:fs";
import { expect, onTestFinished, test } from "vitest";
import { release, reserve } from "../../src/lease/reserve.js";
import { leaseStatus } from "../../src/lease/status.js";
import { copyPathOf } from "../../src/lease/tickets/copy-path.js";
import { startAllot, until } from "../support/allot.js";
import { BUSY, box, queue, take } from "./support.js";

const now = { wait: false };
const remove = (path) => rmSync(path, { recursive: true });
const copyOf = (env, id) => copyPathOf(`${env.ALLOT_LEASE_DIR}/${id}`);

test.each([
  ["the directory", () => [""]],
  ["its ticket", (id) => [id]],
  ["its claim", (id) => [`${id}/claim.json`]],
  ["its pipes", (id) => [`${id}/hold`, `${id}/keep`]],
])("a lease that loses %s keeps its card and no other, until it ends", async (_, paths) => {
  const env = box(2);
  const held = await take(env);
  for (const path of paths(held.id)) remove(`${env.ALLOT_LEASE_DIR}/${path}`);
  expect((await take(env, now)).cards).toEqual([1]);
  const next = await queue(env);
  await held.release();
  expect((await next.granted).cards).toEqual([0]);
  await until(() => !existsSync(copyOf(env, held.id)));
});

test("it can still be subdivided, and lasts while a child carries it", async () => {
  const env = box(1);
  const held = await take(env);
  remove(env.ALLOT_LEASE_DIR);
  await (await take(held.env, now)).release();
  const child = spawn("sleep", ["60"], { env: held.env });
  onTestFinished(() => void child.kill());
  await held.release();
  await expect(take(env, now)).rejects.toMatchObject(BUSY);
  child.kill();
  expect((await take(env)).cards).toEqual([0]);
});

test("a command that allot has become keeps it, though it drops its descriptors and variables", async () => {
  const env = box(1);
  const script = 'rm -r "$ALLOT_LEASE_DIR"; exec env -i sh -c "echo held; exec sleep 60" 8>&-';
  const holder = startAllot(["run", "--gpus", "1", "sh", "-c", script], { env });
  await holder.sees(/held/);
  await expect(take(env, now)).rejects.toMatchObject(BUSY);
  holder.child.kill();
  expect((await take(env)).cards).toEqual([0]);
});

test("a reservation holds without its ticket, and can be released", async () => {
  const env = box(1);
  const { id } = await reserve({ gpus: 1 }, 600, { env });
  remove(env.ALLOT_LEASE_DIR);
  expect((await leaseStatus(env)).gpus[0].state).toBe("reserved");
  await expect(take(env, now)).rejects.toMatchObject(BUSY);
  expect(release([], env).ended).toEqual([id]);
  expect((await take(env, now)).cards).toEqual([0]);
});

test("an old copy is swept once it is dead, and not before", async () => {
  const env = box(3);
  const live = copyOf(env, (await take(env)).id);
  const dead = copyOf(env, (await reserve({ gpus: 1 }, 0.001, { env })).id);
  await until(async () => (await leaseStatus(env)).leases.length === 1);
  for (const path of [live, dead]) utimesSync(path, 0, 0);
  await take(env);
  expect([live, dead].map((path) => existsSync(path))).toEqual([true, false]);
});

test("a waiter whose ticket is removed goes on waiting, in its place", async () => {
  const env = box(1);
  const held = await take(env);
  const first = await queue(env);
  const [{ id }] = (await leaseStatus(env)).queue;
  await queue(env);
  remove(`${env.ALLOT_LEASE_DIR}/${id}`);
  await until(() => readdirSync(env.ALLOT_LEASE_DIR).some((name) => name.startsWith(id.slice(0, 16))));
  await held.release();
  expect((await first.granted).cards).toEqual([0]);
});
