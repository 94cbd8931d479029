import { delimiter } from "node:path";
import { unsupported } from "../../errors.js";
import { shellLine } from "../../units/shell.js";
import type { ClientCall, ClientRequest, PodControl, Site } from "../kit/control.js";
import { ask, idsOf, jsonFrom } from "../kit/control-steps.js";
import type { Rendering } from "../kit/render.js";
import { HELD_LABEL, parseObjects, TAG_LABEL } from "./control-output.js";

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
  arrayCommand: ["/bin/sh", "/allot-sweep/run.sh"],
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
  submitCall,
  idIn: (stdout) => /^job\.batch\/(\S+)/m.exec(stdout)?.[1],
  // With the Job as their owner, its Service and ConfigMap go when it does.
  async sent(id, { rendering, array }, site) {
    const kind = array ? "configmap" : (rendering.objects?.length ?? 0) > 1 && "service";
    if (!kind) return;
    const uid = await kubectl(site, ["get", "job", id, "-o", "jsonpath={.metadata.uid}"]);
    const patch = { metadata: { ownerReferences: [{ apiVersion: "batch/v1", kind: "Job", name: id, uid }] } };
    await kubectl(site, ["patch", kind, id, "--type=merge", "-p", JSON.stringify(patch)]);
  },
  async find(tag, site) {
    return kubernetesControl.idIn(
      await kubectl(site, ["get", "jobs", "-l", `${TAG_LABEL}=${tag}`, "-o", "name"]),
    );
  },
  async list(jobs, site) {
    const selector = jobs.length > 50 ? TAG_LABEL : `job-name in (${idsOf(jobs)})`;
    return parseObjects(await kubectl(site, ["get", "jobs,pods", "-l", selector, "-o", "json"]));
  },
  async cancel(targets, site) {
    if (targets.some(({ index }) => index !== undefined)) {
      throw unsupported("Kubernetes cannot cancel one index of a Job", "cancel the whole sweep");
    }
    const selector = `${TAG_LABEL},job-name in (${idsOf(targets)})`;
    const kinds = "jobs,services,configmaps";
    await kubectl(site, ["delete", kinds, "-l", selector, "--wait=false"], /"(services|configmaps)"/);
  },
  async release(id, site) {
    const patch = { metadata: { labels: { [HELD_LABEL]: null } }, spec: { suspend: false } };
    await kubectl(site, ["patch", "job", id, "--type=merge", "-p", JSON.stringify(patch)], /NotFound/);
  },
  output({ id, index }, follow, site) {
    const pods = `job-name=${id}${index === undefined ? "" : `,batch.kubernetes.io/job-completion-index=${index}`}`;
    const args = ["logs", "-l", pods, "-c", "main", "--tail=-1", "--max-log-requests=1000"];
    return { command: "kubectl", args: [...place(site), ...args, ...(follow ? ["--follow"] : [])] };
  },
};

interface Manifest {
  kind: string;
  metadata: { name: string; namespace?: string; labels?: Record<string, string> };
  spec: Record<string, unknown> & { template: { metadata?: { labels?: Record<string, string> }; spec: Pod } };
}

interface Pod {
  activeDeadlineSeconds?: unknown;
  volumes?: unknown[];
  containers: { env: unknown[]; volumeMounts?: unknown[] }[];
}

function submitCall({ rendering, tag, array, carried, held }: ClientRequest, site: Site): ClientCall {
  const objects = structuredClone(rendering.objects ?? []) as unknown as Manifest[];
  const { spec, metadata } = objects.at(-1) as Manifest;
  const { name, namespace } = metadata;
  const pod = spec.template.spec;
  const labels = { [TAG_LABEL]: tag, "job-name": name };
  for (const object of objects) object.metadata.labels = { ...object.metadata.labels, ...labels };
  spec.template.metadata ??= {};
  spec.template.metadata.labels = { ...spec.template.metadata.labels, [TAG_LABEL]: tag };
  if (held) {
    spec.suspend = true;
    metadata.labels = { ...metadata.labels, [HELD_LABEL]: "true" };
  }
  // The kubelet expands $(NAME), and reads $$ as $.
  const variables = Object.entries(carried?.variables ?? {});
  pod.containers[0]?.env.push(
    ...variables.map(([key, value]) => ({ name: key, value: value.replace(/\$(?=[$(])/g, "$$$$") })),
  );
  const more: unknown[] = [];
  if (array) {
    // One element's failure or time limit must not end the others.
    pod.activeDeadlineSeconds = spec.activeDeadlineSeconds;
    Object.assign(spec, {
      completionMode: "Indexed",
      completions: array.size,
      parallelism: Math.min(array.size, array.maxRunning ?? Infinity),
      backoffLimitPerIndex: spec.backoffLimit,
      backoffLimit: undefined,
      activeDeadlineSeconds: undefined,
    });
    pod.volumes = [...(pod.volumes ?? []), { name: "allot-sweep", configMap: { name } }];
    for (const container of pod.containers) {
      container.volumeMounts = [
        ...(container.volumeMounts ?? []),
        { name: "allot-sweep", mountPath: "/allot-sweep" },
      ];
    }
    const cases = carried?.commands.map((words, index) => `${index}) exec ${shellLine(words)};;\n`);
    const data = { "run.sh": `case $JOB_COMPLETION_INDEX in\n${cases?.join("")}esac\n` };
    more.push({ apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace, labels }, data });
  }
  const input = `${JSON.stringify({ apiVersion: "v1", kind: "List", items: [...more, ...objects] }, null, 2)}\n`;
  return { command: "kubectl", args: [...place(site), "create", "-f", "-", "-o", "name"], input };
}

function namespaceOf({ objects }: Rendering): string | undefined {
  return (objects?.at(-1) as Manifest | undefined)?.metadata.namespace;
}

function place({ settings }: Site): string[] {
  return ["context", "namespace"].flatMap((key) => (settings[key] ? [`--${key}=${settings[key]}`] : []));
}

function kubectl(site: Site, args: readonly string[], harmless?: RegExp): Promise<string> {
  return ask(site, "kubectl", [...place(site), ...args], harmless);
}
