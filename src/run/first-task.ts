import { AllotError } from "../errors.js";
import type { Env } from "../host/host.js";
import { sleep } from "../host/sleep.js";
import type { Detection } from "../job/job.js";
import { heldByOthers } from "../lease/for-run.js";
import { openDesk, scan } from "../lease/scan.js";
import { shellLine } from "../units/shell.js";
import { firstTaskMark } from "./gpus.js";
import type { RunOptions } from "./types.js";

/** How long the first task is given to join the line. One that never shows has probably ended already. */
const ARRIVAL_MS = 3000;
const POLL_MS = 100;

/** Waits until the launcher's first task on this machine holds the cards that it leases for all of them. */
export async function awaitFirstTask(
  found: Detection,
  env: Env,
  { wait, timeoutSeconds = Infinity }: RunOptions,
  signal: AbortSignal | undefined,
): Promise<void> {
  const [desk, mark, since] = [openDesk(env), `${shellLine([firstTaskMark(found)])} `, Date.now()];
  for (;;) {
    signal?.throwIfAborted();
    const first = scan(desk).find(
      ({ uid, request }) => uid === process.geteuid?.() && request?.command.startsWith(mark),
    );
    if (first?.claim && !first.waiting) return;
    const late = Date.now() - since - ARRIVAL_MS;
    if (!first && late > 0) {
      if (!heldByOthers(found, env)) return;
      if (wait === false || late > timeoutSeconds * 1000) {
        throw new AllotError("busy", "the GPUs are leased to others, and not to this launcher's first task", {
          hint: "put allot run --gpus N before the launcher",
        });
      }
    }
    await sleep(POLL_MS);
  }
}
