import { unsupported } from "../../errors.js";
import { countsTasks } from "../../request/shape.js";
import { formatMemory } from "../../units/memory.js";
import type { PodTemplate } from "../kit/pods.js";
import {
  type Context,
  gpuModel,
  jobName,
  leaveOut,
  listSafe,
  noteUneven,
  type Renderer,
  USUAL_FIELDS,
  type Written,
} from "../kit/render.js";
import { interpreter, scriptParts } from "../kit/write-directives.js";
import { field, listAt } from "./fields.js";
import { QUEUE_LABEL } from "./kueue.js";
import { type KubernetesExtras, readPodExtras } from "./render-extras.js";
import { merged, patchAsTemplate, restricted } from "./template.js";

type Table = Record<string, unknown>;

const WRITTEN_VARIABLES = /^ALLOT_(JOB_NAME|NODES|TASKS|CPUS_PER_TASK|SUBDOMAIN)$/;
const LABEL_VALUE = /^[a-z\d]([\w.-]{0,61}[a-z\d])?$/i;

export const kubernetesRenderer: Renderer = {
  fields: {
    ...USUAL_FIELDS,
    partition: "written",
    account: "noted",
    qos: "written",
    constraint: "written",
    exclusive: "noted",
    requeue: "written",
    signal: "noted",
    image: "written",
  },
  render: renderKubernetes,
};

/** A Job with one pod for each node; for several, an Indexed Job whose pods find each other by a headless Service. */
function renderKubernetes(context: Context): Written {
  const { request, shape, profile } = context;
  const { nodes } = shape;
  noteUneven(context);
  // A pod's host name is the Job's name and its index, in at most 63 characters.
  const name =
    jobName(context, (text) => mendName(text, nodes > 1 ? 62 - `${nodes - 1}`.length : 63)) ?? "allot-job";
  const extra = readPodExtras(context);
  const namespace = extra.namespace ?? profile.kubernetes.namespace ?? undefined;
  const pods = { "job-name": name };
  const queue =
    profile.kubernetes.partitionAs === "kueue" ? listSafe(context, "partition", LABEL_VALUE) : undefined;
  const job = {
    apiVersion: "batch/v1",
    kind: "Job",
    metadata: {
      name,
      namespace,
      labels: queue ? { ...extra.label, [QUEUE_LABEL]: queue } : extra.label,
      annotations: extra.annotation,
    },
    spec: {
      ...(nodes > 1 && { completionMode: "Indexed", completions: nodes, parallelism: nodes }),
      // Kubernetes would run a failed command six more times.
      backoffLimit: 0,
      podFailurePolicy: request.requeue
        ? { rules: [{ action: "Ignore", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] }] }
        : undefined,
      activeDeadlineSeconds: shape.timeSeconds ?? undefined,
      ...extra.job,
      template: podTemplate(context, name, extra),
    },
  };
  const service = {
    apiVersion: "v1",
    kind: "Service",
    metadata: { name, namespace, labels: extra.label },
    spec: { clusterIP: "None", publishNotReadyAddresses: true, selector: pods },
  };
  const objects: Table[] = JSON.parse(JSON.stringify(nodes > 1 ? [service, job] : [job]));
  const manifest = (): string => objects.map(toYaml).join("---\n");
  return { args: null, objects, directives: manifest, script: manifest };
}

/** What the request asks for, over a manifest's own template, over the profile's patches. */
function podTemplate(context: Context, name: string, extra: KubernetesExtras): Table {
  const { shape, profile, template } = context;
  const main = template?.main ?? "main";
  const patches = profile.kubernetes.pod.map((patch) => patchAsTemplate(patch, main));
  const given = [...patches, ...(template ? [{ spec: withoutRequest(template) }] : [])].reduce(merged, {});
  const mounts = listAt(given, "spec.containers", name)
    .filter((each) => each.name === main)
    .flatMap((each) => listAt(each, "volumeMounts", name));
  // The 64 MiB that a container gets is too little for NCCL, MPI and PyTorch's data loaders.
  const needsShm = !mounts.some(({ mountPath }) => mountPath === "/dev/shm");
  const shm = listAt(given, "spec.volumes", name).some((volume) => volume.name === "shm")
    ? "allot-shm"
    : "shm";
  const whole = merged(given, {
    metadata: (extra.label || extra.annotation) && { labels: extra.label, annotations: extra.annotation },
    spec: {
      restartPolicy: "Never",
      ...(shape.nodes > 1 && { subdomain: name, affinity: apart({ "job-name": name }) }),
      priorityClassName: listSafe(context, "qos", /^[a-z\d][a-z\d.-]*$/),
      nodeSelector: nodeSelector(context, extra.nodeSelector),
      ...extra.pod,
      containers: [
        {
          name: main,
          ...container(context, name, extra.env),
          ...extra.container,
          volumeMounts: needsShm ? [{ name: shm, mountPath: "/dev/shm" }] : undefined,
        },
      ],
      volumes: needsShm ? [{ name: shm, emptyDir: { medium: "Memory" } }] : undefined,
    },
  });
  // A manifest's own containers keep the rights that it gives them.
  return template ? whole : restricted(whole, main);
}

/** Less what was read into the request, where a flag may since have changed it, and what a pod of a Job cannot keep. */
function withoutRequest({ spec, main }: PodTemplate): Table {
  const { nodeSelector: _selector, activeDeadlineSeconds: _deadline, hostname: _hostname, ...rest } = spec;
  const containers = listAt(spec, "containers", main).map((each) => {
    if (each.name !== main) return each;
    const env = listAt(each, "env", main).filter(({ name }) => !WRITTEN_VARIABLES.test(String(name)));
    return { ...each, env, command: undefined, args: undefined };
  });
  return { ...rest, containers };
}

/** The words of a manifest's own command, in which the kubelet is still to fill in its variables. */
function ownCommand({ template, work, profile }: Context): unknown[] | undefined {
  if (!template || work.command || profile.setup.length > 0) return undefined;
  const own = listAt(template.spec, "containers", template.main).find(({ name }) => name === template.main);
  return ["command", "args"].flatMap((key) => field(own, key) ?? []).map(String);
}

function mendName(text: string, longest: number): string {
  const name = text
    .toLowerCase()
    .replace(/[^a-z\d-]+/g, "-")
    .replace(/^-+/, "");
  return (/^[a-z]/.test(name) ? name : `job-${name}`).slice(0, longest).replace(/-+$/, "");
}

function container(context: Context, name: string, more: Record<string, string> = {}): Table {
  const { request, shape, profile } = context;
  const image = request.image ?? profile.kubernetes.image;
  if (!image) {
    throw unsupported(
      "a Kubernetes Job needs an image",
      "give one with --image, or as image under [kubernetes] in a profile",
    );
  }
  const written = context.template?.amounts;
  const { cpusPerNode: cpus, memoryBytesPerNode: memoryBytes, gpusPerNode: gpus } = shape;
  const amounts = {
    cpu: cpus === written?.cpus ? undefined : `${cpus}`,
    memory: memoryBytes && memoryBytes !== written?.memoryBytes ? quantity(memoryBytes) : undefined,
    [profile.kubernetes.gpuResource]: gpus === (written?.gpus ?? 0) ? undefined : `${gpus}`,
  };
  const variables = {
    ...more,
    ALLOT_JOB_NAME: name,
    ALLOT_NODES: `${shape.nodes}`,
    ...(countsTasks(request) && { ALLOT_TASKS: `${shape.tasks}` }),
    ALLOT_CPUS_PER_TASK: `${shape.cpusPerTask}`,
    ...(shape.nodes > 1 && { ALLOT_SUBDOMAIN: name }),
  };
  return {
    image,
    command: ownCommand(context) ?? command(context)?.map(unexpanded),
    env: Object.entries(variables).map(([key, value]) => ({ name: key, value: unexpanded(value) })),
    resources: { requests: amounts, limits: amounts },
  };
}

function command(context: Context): readonly string[] | undefined {
  const { work, profile, notes } = context;
  if (work.command && profile.setup.length === 0) return work.command;
  if (!work.command && !work.body) {
    if (profile.setup.length > 0)
      notes.push("the profile's set-up lines are left out, since there is no command");
    return undefined;
  }
  const { shebang, text } = scriptParts(context);
  return [...interpreter(shebang), "-c", text];
}

function nodeSelector(context: Context, more: Record<string, string> = {}): Table | undefined {
  const { request, profile, notes } = context;
  const { gpuTypeLabel, partitionLabel, partitionAs } = profile.kubernetes;
  const labels = new Map(Object.entries(more));
  const pairs = (request.constraint ?? "")
    .split(/[,&]/)
    .map((pair) => /^\s*(\w[\w./-]*)=([\w.-]*)\s*$/.exec(pair));
  if (pairs.includes(null)) leaveOut(context, ["constraint"], "write node labels, such as disk=ssd");
  else for (const pair of pairs) labels.set(String(pair?.[1]), String(pair?.[2]));
  if (gpuModel(context)) {
    labels.set(gpuTypeLabel, String(listSafe(context, "gpuType", LABEL_VALUE)));
    if (gpuTypeLabel === "nvidia.com/gpu.product" && !request.gpuType?.includes("-")) {
      notes.push(
        `gpuType must be the whole value of the nodes' ${gpuTypeLabel} label, such as NVIDIA-A100-SXM4-80GB`,
      );
    }
  }
  if (partitionAs === "label" && !partitionLabel)
    leaveOut(context, ["partition"], "a profile's partition_label can name a node label");
  else if (partitionAs === "label" && partitionLabel && request.partition)
    labels.set(partitionLabel, String(listSafe(context, "partition", LABEL_VALUE)));
  return labels.size > 0 ? Object.fromEntries(labels) : undefined;
}

/** Preferred and not required, so that a cluster with fewer and larger machines still runs the job. */
function apart(matchLabels: Table): Table {
  const podAffinityTerm = { labelSelector: { matchLabels }, topologyKey: "kubernetes.io/hostname" };
  return {
    podAntiAffinity: { preferredDuringSchedulingIgnoredDuringExecution: [{ weight: 100, podAffinityTerm }] },
  };
}

function quantity(bytes: number): string {
  return formatMemory(bytes)
    .replace(/[KMGTP]$/, "$&i")
    .replace(/B$/, "");
}

/** The kubelet expands $(NAME), and reads $$ as $. */
export function unexpanded(text: string): string {
  return text.replace(/\$(?=[$(])/g, "$$$$");
}

/** kubectl reads YAML 1.1, where `on` and `1:30` are not text. Whatever is not plainly a word is quoted as JSON. */
function toYaml(object: Table): string {
  const { Document, visit } = require("yaml") as typeof import("yaml");
  const document = new Document(object, { version: "1.1", aliasDuplicateObjects: false });
  visit(document, {
    Scalar(_, node) {
      if (typeof node.value !== "string" || /^([a-z/][\w./:-]*\w|\d+[KMGTP]i)$/i.test(node.value)) return;
      node.type = /^[!-~][ -~\n]*\n[ -~\n]*$/.test(node.value) ? "BLOCK_LITERAL" : "QUOTE_DOUBLE";
    },
  });
  const text = document.toString({ lineWidth: 0, directives: false, doubleQuotedAsJSON: true });
  // YAML 1.1 ends a line at these, or refuses them.
  return text.replace(
    /[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}
