import { execFileSync } from "node:child_process";
import { closeSync, existsSync, mkdirSync, openSync, renameSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { startKeeper } from "../../src/lease/tickets/keeper.js";
import { scratch, until } from "../support/allot.js";

test("a keeper stays for one who opens hold just after it found no holder", async () => {
  const ticket = join(scratch(), "0123abcd");
  const path = (name) => join(ticket, name);
  mkdirSync(ticket);
  writeFileSync(path("claim.json"), "{}");
  // As a pipe, `pids` stops the keeper between its look at `hold` and its look at the processes.
  execFileSync("mkfifo", ["hold", "keep", "pids"], { cwd: ticket });
  const first = openSync(path("hold"), "r+");
  startKeeper(ticket, undefined);
  closeSync(first);

  const pids = await open(path("pids"), "w");
  const late = openSync(path("hold"), "r+");
  writeFileSync(path("none"), "");
  renameSync(path("none"), path("pids"));
  await pids.close();
  await sleep(1000);
  expect(existsSync(ticket)).toBe(true);
  closeSync(late);
  await until(() => !existsSync(ticket));
});
