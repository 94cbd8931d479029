// Counts primes on exactly as many threads as this job has CPUs.
//   node examples/worker-pool/pool.mjs
import { once } from "node:events";
import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
import { getJob } from "allot";

const LIMIT = 1_000_000;

function isPrime(n) {
  for (let divisor = 2; divisor * divisor <= n; divisor++) if (n % divisor === 0) return false;
  return true;
}

if (isMainThread) {
  const { cpus, sources } = getJob();
  const workers = Array.from(
    { length: cpus },
    (_, index) => new Worker(new URL(import.meta.url), { workerData: { index, cpus } }),
  );
  const counts = await Promise.all(workers.map(async (worker) => (await once(worker, "message"))[0]));
  console.log(
    `${counts.reduce((a, b) => a + b)} primes below ${LIMIT}, on ${cpus} workers (${sources.cpus})`,
  );
} else {
  let found = 0;
  for (let n = 2 + workerData.index; n < LIMIT; n += workerData.cpus) if (isPrime(n)) found++;
  parentPort.postMessage(found);
}
