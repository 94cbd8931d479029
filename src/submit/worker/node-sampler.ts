import type { Device } from "../../node/gpu.js";
import { GpuMeter } from "../../node/gpu-meter.js";
import { WARNING_SIGNALS } from "../../request/signal.js";
import { remotePrograms } from "../../schedulers/tables/launch.js";
import { appendToLog, parseMeterValue } from "../../system/meter/log.js";
import { Sampler } from "../../system/meter/sampler.js";
import type { Env } from "../../units/env.js";
import { sum } from "../../units/numbers.js";
import { AttemptWarning, STOP_VARIABLE } from "./warning/warning.js";

/** How long the node's first task is given to show. */
const START_MS = 10_000;
const WRITE_MS = { least: 2000, most: 300_000 };

/** Samples one of a job's further nodes, for as long as it has tasks. The scheduler may kill it with the last of them. */
export function sampleNode(mark: string, devices: readonly Device[], env: Env): Promise<void> {
  const log = parseMeterValue(mark)?.log ?? "";
  const gpuMeter = new GpuMeter(devices, env);
  // A signal for all of the job's processes is for the tasks, and their last moments count too.
  for (const name of Object.keys(WARNING_SIGNALS)) process.on(`SIG${name}`, () => {});
  const stopFile = env[STOP_VARIABLE];
  if (stopFile) new AttemptWarning(stopFile).follow();
  const written = { at: 0, bytes: 0 };
  let [sawTasks, emptyLooks] = [false, 0];
  return new Promise((resolve) => {
    // The samplers' own timers keep no process alive.
    const alive = setInterval(() => {}, WRITE_MS.most);
    const sampler = new Sampler({
      mark,
      remote: remotePrograms(),
      onLook(processes) {
        const [sample, now] = [{ ...sampler.read(), gpus: gpuMeter.read() }, Date.now()];
        sawTasks ||= processes > 0;
        // A process shows no variables for a moment as it starts another program.
        emptyLooks = processes > 0 ? 0 : emptyLooks + 1;
        const over = emptyLooks > 2 && (sawTasks || now - sampler.startedAt > START_MS);
        const bytes =
          sample.memoryBytes +
          sample.peakBytes +
          sum(sample.gpus?.map(({ memoryBytes }) => memoryBytes ?? 0) ?? []);
        const pause = Math.min(WRITE_MS.most, Math.max(WRITE_MS.least, (now - sampler.startedAt) / 20));
        if (over || bytes > written.bytes * 1.02 || now - written.at > pause) {
          appendToLog(log, sample);
          Object.assign(written, { at: now, bytes });
        }
        if (!over) return;
        sampler.stop();
        gpuMeter.stop();
        clearInterval(alive);
        resolve();
      },
    });
  });
}
