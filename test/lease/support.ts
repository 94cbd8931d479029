import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { lease } from "../../src/lease/lease.js";
import { until } from "../support/allot.js";
import { machine } from "../support/machine.js";

/**
 * A made-up machine whose nvidia-smi is a shell script, which starts far faster than the usual
 * stand-in. It lists the processes that `runs` was last given.
 */
export function box(gpus = 4, options = {}) {
  const env = machine({ gpus, ...options });
  const cards = JSON.parse(readFileSync(join(env.ALLOT_SYSROOT, "gpus.json"), "utf8"));
  const list = cards.flatMap(({ uuid, mig }, index) => [
    `GPU ${index}: A100 (UUID: ${uuid})`,
    ...mig.map((slice) => `  MIG 3g.40gb Device 0: (UUID: ${slice})`),
  ]);
  const rows = cards.map(({ uuid, pci, name }) => `${uuid}, 0000${pci}, 81920, 550.54.15, ${name}`);
  // As in /var/tmp, any user can make the lease directory; and any can open the cards.
  chmodSync(env.ALLOT_SYSROOT, 0o1777);
  for (const name of readdirSync(join(env.ALLOT_SYSROOT, "dev")))
    chmodSync(join(env.ALLOT_SYSROOT, "dev", name), 0o666);
  runs(env, []);
  smi(
    env,
    `case $1 in
-L) echo '${list.join("\n")}' ;;
--query-compute-apps=*) echo >>"${env.ALLOT_SYSROOT}/asked"; cat "${env.ALLOT_SYSROOT}/apps" ;;
--query-gpu=uuid,memory.used) cat "${env.ALLOT_SYSROOT}/used" ;;
*) echo '${rows.join("\n")}' ;;
esac 2>/dev/null; exit 0`,
  );
  return env;
}

export function smi(env, script) {
  const path = join(env.ALLOT_SYSROOT, "bin/nvidia-smi");
  writeFileSync(path, `#!/bin/sh\n${script}\n`);
  chmodSync(path, 0o755);
}

/** Each process is [card or UUID, name?]. */
export function runs(env, processes) {
  const rows = processes.map(
    ([on, name = "/usr/bin/python"], index) =>
      `${typeof on === "number" ? uuid(on) : on}, ${4000 + index}, 2048, ${name}\n`,
  );
  writeFileSync(join(env.ALLOT_SYSROOT, "apps"), rows.join(""));
}

export const uuid = (index) =>
  `GPU-${(0xa0b0c0d0 + index * 0x01010101).toString(16)}-1111-4222-8333-${String(index).padStart(12, "0")}`;

export const indices = (ids: string[] | string) =>
  (typeof ids === "string" ? ids.trim().split(",") : ids).map((id) => Number(id.slice(-12)));

/** A lease that ends with the test. `cards` are its indices. */
export async function take(env, options = {}) {
  const held = await lease({ env, ...options });
  onTestFinished(() => held.release());
  return { ...held, cards: indices(held.gpuIds) };
}

/** Resolves once the request has said that it waits. */
export async function queue(env, options = {}) {
  const stop = new AbortController();
  const said: string[] = [];
  const granted = take(env, { ...options, signal: stop.signal, onWait: (message) => said.push(message) });
  granted.catch(() => {});
  onTestFinished(() => stop.abort());
  await until(() => said.length > 0);
  return { granted, said, cancel: () => stop.abort() };
}

export const BUSY = { code: "busy" };
