import { ENV, ROOT, run } from "./measure.mjs";

/** The variables with which the peers run. They are installed if they are missing. */
export function toolsEnv() {
  const script = `${ROOT}test/clusters/bin/tools.sh`;
  run([script, "up"], { env: process.env });
  const PATH = run(["bash", "--norc", "-c", 'eval "$("$0" env)"; printf %s "$PATH"', script], {
    env: process.env,
  }).stdout;
  return { ...ENV, PATH, OMPI_ALLOW_RUN_AS_ROOT: "1", OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1" };
}

/** Gives `measure` the variables of a test Slurm, which is started if it is not up. */
export function onSlurm(name, measure) {
  const script = `${ROOT}test/clusters/bin/${name}.sh`;
  const wasUp = run([script, "up"], { env: process.env }).stderr.includes("already up");
  try {
    const read = ["bash", "--norc", "-c", 'eval "$("$0" env)"; printf %s "$SLURM_CONF"', script];
    return measure({ ...ENV, SLURM_CONF: run(read, { env: process.env }).stdout });
  } finally {
    if (!wasUp) run([script, "down"], { env: process.env });
  }
}

const both = (ours, peer) => `${ours.toFixed(1)} ms and ${peer.toFixed(1)} ms`;

export function atMost(work, ours, peer, ratio) {
  return {
    work,
    measured: `${(ours / peer).toFixed(2)}× (${both(ours, peer)})`,
    guard: `≤ ${ratio}×`,
    holds: ours / peer <= ratio,
  };
}

export function atLeast(work, ours, peer, times) {
  return {
    work,
    measured: `${(peer / ours).toFixed(2)}× as fast (${both(ours, peer)})`,
    guard: `≥ ${times}×`,
    holds: peer / ours >= times,
  };
}

export function within(work, value, most, unit) {
  return { work, measured: `${value.toFixed(1)} ${unit}`, guard: `≤ ${most} ${unit}`, holds: value <= most };
}
