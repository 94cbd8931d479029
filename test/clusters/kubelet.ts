// The test Kubernetes has no kubelet. This stand-in runs a pod's command on this machine, and reports its end.
import { execFile, spawn } from "node:child_process";
import { openSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { onTestFinished } from "vitest";
import { standIns } from "../submit/support.js";
import { ALLOT } from "../support/allot.js";

const INDEX = "batch.kubernetes.io/job-completion-index";

/** Runs the pods of `image` in `cwd` until the test ends. Returns a PATH on which `kubectl logs` reads their output. */
export function standInKubelet(env, image, cwd) {
  const { here } = standIns({
    kubectl: `case "$*" in
      *" logs "*) cat "$HERE/$(echo "$*" | sed 's/.*job-name=//; s/ .*//; s/,.*=/_/').log" ;;
      *) PATH=\${PATH#*"$HERE":} exec kubectl "$@" ;;
    esac`,
  });
  symlinkSync(ALLOT, join(here, "allot"));
  const kubectl = async (...args) =>
    (await promisify(execFile)("kubectl", args, { env, maxBuffer: 1e8 })).stdout;
  const report = (name, status) =>
    kubectl(
      "patch",
      "pod",
      name,
      "--subresource=status",
      "--type=merge",
      "-p",
      JSON.stringify({ status }),
    ).catch(() => {});
  const started = new Map();

  async function run({ metadata: { name, labels }, spec }) {
    const [job, index] = [labels["job-name"], labels[INDEX]];
    const script = index && (await kubectl("get", "configmap", job, "-o", "jsonpath={.data.run\\.sh}"));
    const [program, ...args] = script
      ? ["sh", "-c", script]
      : spec.containers[0].command.map((word) => word.replaceAll("$$", "$"));
    const log = openSync(join(here, `${job}${index ? `_${index}` : ""}.log`), "w");
    const variables = Object.fromEntries(spec.containers[0].env.map((each) => [each.name, each.value]));
    await report(name, { phase: "Running" });
    const child = spawn(program, args, {
      cwd,
      stdio: ["ignore", log, log],
      env: { ...variables, PATH: `${here}:${env.PATH}`, JOB_COMPLETION_INDEX: index },
    });
    started.set(name, { job, child });
    child.on("exit", (code) => {
      const state = { terminated: { exitCode: code ?? 143 } };
      const containerStatuses = [{ name: "main", image, imageID: "", ready: false, restartCount: 0, state }];
      void report(name, { phase: code === 0 ? "Succeeded" : "Failed", containerStatuses });
    });
  }

  let over = false;
  const loop = (async () => {
    while (!over) {
      const { items } = JSON.parse(await kubectl("get", "pods", "-o", "json"));
      for (const pod of items.filter(({ spec }) => spec.containers[0].image === image)) {
        if (!started.has(pod.metadata.name)) await run(pod);
        if (pod.metadata.deletionTimestamp) started.get(pod.metadata.name).child.kill();
      }
      await new Promise((resolve) => setTimeout(resolve, 300));
    }
  })();
  onTestFinished(async () => {
    over = true;
    await loop;
    for (const { child } of started.values()) child.kill("SIGKILL");
    const jobs = [...started.values()].map(({ job }) => job).join();
    if (jobs)
      await kubectl(
        "delete",
        "jobs,pods",
        "-l",
        `job-name in (${jobs})`,
        "--force",
        "--grace-period=0",
        "--wait=false",
      );
  });
  return `${here}:${env.PATH}`;
}
