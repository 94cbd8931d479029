import { AllotError } from "../errors.js";
import type { Detection } from "../job/job.js";
import { heldByOthers } from "../lease/take.js";
import { openLeaseDirectory, scan } from "../lease/tickets/read-tickets.js";
import { sleep } from "../system/timers.js";
import type { Env } from "../units/env.js";
import { shellLine } from "../units/shell.js";
import { firstTaskMark } from "./lease-needed.js";
import type { RunOptions } from "./types.js";

/** How long the first task is given to join the line. One that never shows has probably ended already. */
const ARRIVAL_MS = 3000;
const POLL_MS = 100;

/** Waits until the launcher's first task on this machine holds the cards that it leases for all of them. */
export async function awaitFirstTask(
  detection: Detection,
  env: Env,
  { wait, timeoutSeconds = Infinity }: RunOptions,
  signal: AbortSignal | undefined,
): Promise<void> {
  const [leaseDir, mark, since] = [
    openLeaseDirectory(env),
    `${shellLine([firstTaskMark(detection)])} `,
    Date.now(),
  ];
  for (;;) {
    signal?.throwIfAborted();
    const first = scan(leaseDir).find(
      ({ uid, request }) => uid === process.geteuid?.() && request?.command.startsWith(mark),
    );
    if (first?.claim && !first.waiting) return;
    const late = Date.now() - since - ARRIVAL_MS;
    if (!first && late > 0) {
      if (!heldByOthers(detection, env)) return;
      if (wait === false || late > timeoutSeconds * 1000) {
        throw new AllotError("busy", "the GPUs are leased to others, and not to this launcher's first task", {
          hint: "put allot run --gpus N before the launcher",
        });
      }
    }
    await sleep(POLL_MS);
  }
}
