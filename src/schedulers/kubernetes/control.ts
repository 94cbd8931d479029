import { delimiter } from "node:path";
import { unsupported } from "../../errors.js";
import { parseObject } from "../../units/shape-check.js";
import { parseTime } from "../../units/time.js";
import { isRefusal } from "../kit/client.js";
import type { PodControl, Site } from "../kit/control.js";
import { ask, idsOf, jsonFrom } from "../kit/control-steps.js";
import type { Rendering } from "../kit/render.js";
import { parseObjects } from "./control-output.js";
import { addEvents } from "./events.js";
import { kubectl, kubectlCall } from "./kubectl.js";
import { type JobMetadata, NEEDS_QUEUE, releasePatches } from "./kueue.js";
import { type ListedObject, podReportOf, TAG_LABEL } from "./pod-status.js";
import { type JobObject, SWEEP_DIRECTORY, submittedObjects } from "./submitted-job.js";

/** A ConfigMap holds a MiB. */
const MAX_SCRIPT_BYTES = 900_000;

export const kubernetesControl: PodControl = {
  kind: "pods",
  client: "kubectl",
  // Not ~/.kube/config, which every laptop with Docker Desktop has, and which may point at production.
  setUp: ({ env, file }) => file(...(env.KUBECONFIG?.split(delimiter) ?? [])),
  unreachable:
    /connection to the server .* was refused|handshake timeout|\((ServiceUnavailable|Timeout|ServerTimeout)\)/i,
  jobVariables: () => /^JOB_COMPLETION_INDEX$/,
  siteVariables: /^(KUBECONFIG|KUBECACHEDIR)$/,
  arrayCommand: ["/bin/sh", `${SWEEP_DIRECTORY}/run.sh`],
  waitsFor: "nothing",
  firstIndex: 0,
  hints: [
    [/namespaces? .* not found/i, "change namespace under [kubernetes] in your profile"],
    [/exceeded quota/i, "the namespace's quota is used up; ask for less, or wait"],
    [/forbidden/i, "check your rights with kubectl auth can-i create jobs"],
    [/nodeSelector/i, "change --constraint or --gpu-type"],
  ],
  ownOptions: () => ({ drop: [] }),
  name(own = "allot", tag) {
    return `${own.slice(0, 40)}-${tag.slice(-8).replace(/^-/, "")}`;
  },
  destination: namespaceOf,
  podSettings: ({ kubernetes: { allotImage, startTimeout } }) => ({
    startSeconds: `${Math.ceil(parseTime(startTimeout, "kubernetes.start_timeout"))}`,
    ...(allotImage && { allotImage }),
  }),
  // The current context and its namespace are the user's to change at any time.
  async pin(rendering, _profile, site) {
    const own = namespaceOf(rendering);
    const text = await ask(site, "kubectl", ["config", "view", "--minify", "-o", "json"], /current-context/);
    type Config = { contexts?: { name: string; context?: { namespace?: string } }[] };
    const [current] = (text.trim() && jsonFrom<Config>("kubectl", text).contexts) || [];
    const namespace = own ?? (current && (current.context?.namespace ?? "default"));
    return { ...(current && { context: current.name }), ...(namespace && { namespace }) };
  },
  // A Job of several nodes needs its indices for them.
  arrayLimit: async (_site, { nodes, longest }) =>
    nodes > 1 ? 1 : Math.max(1, Math.floor(MAX_SCRIPT_BYTES / (longest + 20))),
  submitCall(request, site) {
    const list = { apiVersion: "v1", kind: "List", items: submittedObjects(request, site) };
    return {
      ...kubectlCall(site, ["create", "-f", "-", "-o", "name"]),
      input: `${JSON.stringify(list, null, 2)}\n`,
    };
  },
  idIn: (stdout) => /^job\.batch\/(\S+)/m.exec(stdout)?.[1],
  // With the Job as their owner, its Service and ConfigMaps go when it does.
  async sent(id, request, site) {
    const others = (submittedObjects(request, site) as JobObject[]).slice(0, -1);
    if (others.length === 0) return;
    const uid = await kubectl(site, ["get", "job", id, "-o", "jsonpath={.metadata.uid}"]);
    const patch = { metadata: { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: id, uid }] } };
    const names = others.map(({ kind, metadata }) => `${kind}/${metadata.name}`);
    await kubectl(site, ["patch", ...names, "--type=merge", "-p", JSON.stringify(patch)]);
  },
  async refused(tag, site) {
    await kubectl(site, ["delete", "services,configmaps", "-l", `${TAG_LABEL}=${tag}`, "--wait=false"]);
  },
  async find(tag, site) {
    return kubernetesControl.idIn(
      await kubectl(site, ["get", "jobs", "-l", `${TAG_LABEL}=${tag}`, "-o", "name"]),
    );
  },
  async list(jobs, site) {
    const selector = jobs.length > 50 ? TAG_LABEL : `job-name in (${idsOf(jobs)})`;
    const reports = parseObjects(await kubectl(site, ["get", "jobs,pods", "-l", selector, "-o", "json"]));
    await addEvents(reports, site);
    return reports;
  },
  async cancel(targets, site) {
    if (targets.some(({ index }) => index !== undefined)) {
      throw unsupported("Kubernetes cannot cancel one index of a Job", "cancel the whole sweep");
    }
    const selector = `${TAG_LABEL},job-name in (${idsOf(targets)})`;
    const kinds = "jobs,services,configmaps";
    // The Job then stays until its pods have gone, so that it is not taken to be over while they hold their nodes.
    const how = ["--cascade=foreground", "--wait=false"];
    await kubectl(site, ["delete", kinds, "-l", selector, ...how], /"(services|configmaps)"/);
  },
  release,
  logs({ name, container }, { since, follow }, site) {
    const from = since === undefined ? [] : [`--since-time=${since}`];
    return kubectlCall(site, [
      "logs",
      name,
      "-c",
      container,
      "--timestamps",
      ...from,
      ...(follow ? ["--follow"] : []),
    ]);
  },
  logIsGone: /NotFound|not found|is terminated|is not available|no such file/i,
  watch(tags, site) {
    const which = ["pods", "-l", `${TAG_LABEL} in (${tags.join()})`];
    return kubectlCall(site, [
      "get",
      ...which,
      "--watch",
      "--output-watch-events",
      "-o",
      'jsonpath={@}{"\\n"}',
    ]);
  },
  changeIn(line) {
    const { type, object } = parseObject<{ type: string; object?: ListedObject }>(line) ?? {};
    if (object?.kind !== "Pod") return undefined;
    return {
      tag: object.metadata.labels?.[TAG_LABEL] ?? "",
      pod: podReportOf(object),
      isGone: type === "DELETED",
    };
  },
};

async function release(id: string, site: Site): Promise<void> {
  const text = await kubectl(site, ["get", "job", id, "-o", "jsonpath={.metadata}"], /NotFound/);
  const metadata = parseObject<JobMetadata>(text) ?? {};
  const apply = async (patches: readonly unknown[]): Promise<void> => {
    for (const patch of patches)
      await kubectl(site, ["patch", "job", id, "--type=merge", "-p", JSON.stringify(patch)], /NotFound/);
  };
  try {
    await apply(releasePatches(metadata));
  } catch (error) {
    if (!isRefusal(error) || !NEEDS_QUEUE.test(error.message)) throw error;
    await apply(releasePatches(metadata, "default"));
  }
}

function namespaceOf({ objects }: Rendering): string | undefined {
  return (objects?.at(-1) as JobObject | undefined)?.metadata.namespace;
}
