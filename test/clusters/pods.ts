// A user of the cluster in which containers really run.
import { execFileSync } from "node:child_process";
import { mkdirSync, readdirSync, readlinkSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { onTestFinished } from "vitest";
import { user } from "../submit/support.js";
import { until } from "../support/allot.js";
import { clusterEnv, script } from "./support.js";

/** It has no allot. */
export const STOCK_IMAGE = "localhost/base:1";

let built: string | undefined;
export function allotImage(): string {
  built ??= execFileSync(script("kubernetes-node"), ["allot-image"], { encoding: "utf8" }).trim();
  return built;
}

export const pythonPath = (): string =>
  execFileSync("sh", ["-c", "command -v python"], { env: clusterEnv("tools"), encoding: "utf8" }).trim();

/** With a namespace of their own. `more` is added to their profile's `[kubernetes]`, and `$CWD` in it is their directory. */
export async function podUser(more = "") {
  const env = clusterEnv("kubernetes-node");
  const call = (args: string[], input?: string): string =>
    execFileSync("kubectl", args, { env, input, encoding: "utf8", stdio: "pipe", maxBuffer: 1e8 });
  // It is registered first, so that it runs after the user's jobs have been cancelled.
  onTestFinished(() => void call(["delete", "namespace", namespace, "--wait=false"]));
  const me = user(env);
  const namespace = basename(me.cwd).toLowerCase();
  const kubectl = (...args: string[]): string => call(["-n", namespace, ...args]);
  call(["create", "namespace", namespace]);
  await until(() => kubectl("get", "serviceaccounts", "-o", "name"));

  mkdirSync(join(me.home, ".config/allot"), { recursive: true });
  const settings = `image = "${STOCK_IMAGE}"\nallot_image = "${allotImage()}"\nnamespace = "${namespace}"`;
  const profile = join(me.home, ".config/allot/profile.toml");
  writeFileSync(
    profile,
    `scheduler = "kubernetes"\n[kubernetes]\n${settings}\n${more.replaceAll("$CWD", me.cwd)}`,
  );

  const nameOf = (id: string): string => id.replace(/^kubernetes:/, "");
  const pods = (id: string) =>
    JSON.parse(kubectl("get", "pods", "-l", `job-name=${nameOf(id)}`, "-o", "json")).items;
  const slowly = <Value>(look: () => Value, what: string) => until(look, () => what, 200);
  return {
    ...me,
    namespace,
    profile,
    kubectl,
    pods,
    output: (id: string): string => me.read(`allot-${nameOf(id)}.out`),
    create: (object: unknown): string => call(["-n", namespace, "create", "-f", "-"], JSON.stringify(object)),
    /** Gives the name of that index's pod, once it runs and its log matches. It asks only the cluster. */
    podSaying: (id: string, pattern: RegExp, index = 0): Promise<string> =>
      slowly(() => {
        const running = pods(id).filter(
          ({ metadata, status }) =>
            status.phase === "Running" &&
            metadata.labels["batch.kubernetes.io/job-completion-index"] === `${index}`,
        );
        return running
          .map(({ metadata }) => metadata.name)
          .find((name) => pattern.test(kubectl("logs", name)));
      }, `a pod of ${id} to say ${pattern}`),
    /** Until the keeper has copied this. */
    copied: (id: string, pattern: RegExp) =>
      slowly(
        () => me.has(`allot-${nameOf(id)}.out`) && pattern.test(me.read(`allot-${nameOf(id)}.out`)),
        `${pattern}`,
      ),
    /** A keeper first reads what there is. A line that comes after that shows that it has begun to follow. */
    async followed(id: string, pod: string): Promise<void> {
      await this.copied(id, /./);
      kubectl("exec", pod, "--", "sh", "-c", "echo followed $HOSTNAME >/allot-pod/output");
      await this.copied(id, new RegExp(`followed ${pod.replace(/-\w+$/, "")}\n`));
    },
    /** As `kubectl drain` does. */
    evict(name: string): void {
      const eviction = { apiVersion: "policy/v1", kind: "Eviction", metadata: { name, namespace } };
      const path = `/api/v1/namespaces/${namespace}/pods/${name}/eviction`;
      call(["create", "--raw", path, "-f", "-"], JSON.stringify(eviction));
    },
    /** As if the submitting machine had been switched off. */
    killKeeper(id: string): void {
      const keepers = join(me.record(id), "pods/keepers");
      const last = Math.max(...readdirSync(keepers).map(Number));
      process.kill(-JSON.parse(readlinkSync(join(keepers, `${last}`))).pid, "SIGKILL");
    },
    /** It asks only the cluster. */
    jobEnds: (id: string) =>
      slowly(
        () =>
          /\b(Complete|Failed)\b/.test(
            kubectl("get", "job", nameOf(id), "-o", "jsonpath={.status.conditions[*].type}"),
          ),
        `${id} to end`,
      ),
  };
}

/** For `podUser`: pods start in the user's own directory, as jobs on other schedulers do. */
export const IN_OWN_DIRECTORY = `
[kubernetes.pod]
volumes = [{ name = "work", hostPath = { path = "$CWD" } }]
containers = [{ name = "main", workingDir = "$CWD", volumeMounts = [{ name = "work", mountPath = "$CWD" }] }]
`;
