// From a rendered Job to the objects that `allot submit` creates: allot supervises each pod, and the Job controller
// makes the next attempt's pods when the last ones' status asks for it. So no attempt depends on the submitter.

import type { Data } from "../../request/data.js";
import { shellLine, shellQuote } from "../../units/shell.js";
import type { ClientRequest, Site } from "../kit/control.js";
import { type Carried, logMarks, POD_PATHS, POD_STATUS, POD_VARIABLES, type PodOrder } from "../kit/pods.js";
import { heldMetadata, type JobMetadata } from "./kueue.js";
import { MAIN_ANNOTATION, MARKED_ANNOTATION, TAG_LABEL } from "./pod-status.js";
import { unexpanded } from "./render.js";
import { RESTRICTED_CONTAINER } from "./template.js";

export const SWEEP_DIRECTORY = "/allot-sweep";
/** A ConfigMap holds a MiB. */
const PIECE_BYTES = 1_000_000;
/** allot keeps the time limit. The pod's own deadline also counts the pulling of images, and is only a last resort. */
const PULL_SECONDS = 1800;
const USUAL_GRACE_SECONDS = 30;
const KILLED_STATUS = 137;

interface Container {
  name: string;
  command?: string[];
  env: Data[];
  volumeMounts?: Data[];
  resources: { requests?: Data; limits?: Data };
  terminationMessagePath?: string | undefined;
}

interface PodSpec {
  activeDeadlineSeconds?: number | undefined;
  terminationGracePeriodSeconds?: number;
  hostPID?: boolean;
  shareProcessNamespace?: boolean;
  volumes?: Data[];
  initContainers?: Data[];
  containers: Container[];
}

export interface JobObject {
  kind: string;
  metadata: JobMetadata & { name: string; namespace?: string };
  spec: Data & { backoffLimit?: number; template: { metadata?: JobMetadata; spec: PodSpec } };
}

/** In the order in which to create them. */
export function submittedObjects(request: ClientRequest, { settings }: Site): unknown[] {
  const { rendering, tag, array, held } = request;
  const carried = request.carried as Carried;
  const objects = structuredClone(rendering.objects ?? []) as unknown as JobObject[];
  const job = objects.at(-1) as JobObject;
  const { name, namespace } = job.metadata;
  const { template } = job.spec;
  const pod = template.spec;
  const main = pod.containers.find(({ env }) =>
    env?.some((each) => each.name === "ALLOT_NODES"),
  ) as Container;
  const labels = { [TAG_LABEL]: tag, "job-name": name };
  for (const object of objects) object.metadata.labels = { ...object.metadata.labels, ...labels };
  template.metadata = {
    ...template.metadata,
    labels: { ...template.metadata?.labels, [TAG_LABEL]: tag },
    annotations: {
      ...template.metadata?.annotations,
      [MAIN_ANNOTATION]: main.name,
      [MARKED_ANNOTATION]: "true",
    },
  };
  if (held) {
    job.spec.suspend = true;
    Object.assign(job.metadata, heldMetadata(job.metadata));
  }

  const { nodes } = rendering.shape;
  const { finishing } = carried.order;
  const order: PodOrder = {
    ...carried.order,
    finishing: { ...finishing, retries: finishing.retries ?? (job.spec.backoffLimit || undefined) },
    isIndexed: array !== undefined || nodes > 1,
    startSeconds: Number(settings.startSeconds),
    graceSeconds: pod.terminationGracePeriodSeconds ?? USUAL_GRACE_SECONDS,
  };
  Object.assign(job.spec, {
    completionMode: "Indexed",
    completions: array?.size ?? nodes,
    parallelism: array ? Math.min(array.size, array.maxRunning ?? Infinity) : nodes,
    // One index's failure or time limit must not delete the other pods, and their logs with them.
    backoffLimit: undefined,
    activeDeadlineSeconds: undefined,
    backoffLimitPerIndex: order.finishing.retries ?? 0,
    podFailurePolicy: {
      rules: failureRules(order, main.name, array ? "sweep" : nodes > 1 ? "nodes" : "one"),
    },
  });
  if (order.timeSeconds) pod.activeDeadlineSeconds = order.timeSeconds + order.startSeconds + PULL_SECONDS;
  supervise(pod, main, order, carried, settings.allotImage);

  const configMap = (own: string, content: Data): Data => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name: own, namespace, labels },
    ...content,
  });
  const configMaps = piecesOf(carried.code).map((piece, at) =>
    configMap(`${name}-code-${at}`, { immutable: true, binaryData: { [at]: piece.toString("base64") } }),
  );
  if (configMaps.length > 0) {
    const sources = configMaps.map((_, at) => ({ configMap: { name: `${name}-code-${at}` } }));
    mount(pod, main, POD_PATHS.archive, { projected: { sources } });
  }
  if (array) {
    const cases = carried.commands.map((words, index) => `${index}) exec ${shellLine(words)};;\n`);
    configMaps.push(
      configMap(name, { data: { "run.sh": `case $JOB_COMPLETION_INDEX in\n${cases.join("")}esac\n` } }),
    );
    mount(pod, main, SWEEP_DIRECTORY, { configMap: { name } });
  }
  return [...configMaps, ...objects];
}

/** The first rule that fits a failed pod holds. `Count` and `Ignore` make another, and each has a counter that it can read. */
function failureRules(order: PodOrder, containerName: string, kind: "one" | "nodes" | "sweep"): Data[] {
  const { finishing, request } = order;
  const onStatus = (action: string, values: number[], operator = "In"): Data => ({
    action,
    onExitCodes: { containerName, operator, values },
  });
  // An evicted pod is deleted, and only FailJob leaves the cause on the Job. But it also deletes the other pods.
  const last = kind === "one" ? "FailJob" : "FailIndex";
  const afterEviction = request.requeue || finishing.resume ? "Ignore" : finishing.retries ? "Count" : last;
  // A pod whose allot was killed with it has told the others nothing, and they would start again without it.
  const othersEnd = afterEviction === last ? [KILLED_STATUS] : [];
  return [
    onStatus("Count", [POD_STATUS.retry]),
    onStatus("Ignore", [POD_STATUS.resume]),
    onStatus("FailJob", [POD_STATUS.letGo]),
    onStatus(last, [POD_STATUS.stopped]),
    { action: afterEviction, onPodConditions: [{ type: "DisruptionTarget", status: "True" }] },
    ...(kind === "nodes" ? [onStatus("FailIndex", [...othersEnd, POD_STATUS.failedTogether])] : []),
    onStatus(kind === "nodes" ? "FailJob" : "FailIndex", [0], "NotIn"),
  ];
}

function supervise(
  pod: PodSpec,
  main: Container,
  order: PodOrder,
  carried: Carried,
  allotImage: string | undefined,
): void {
  const counter = (name: string, annotation: string): Data => ({
    name,
    valueFrom: { fieldRef: { fieldPath: `metadata.annotations['batch.kubernetes.io/${annotation}']` } },
  });
  const variables = { ...carried.variables, [POD_VARIABLES.order]: JSON.stringify(order) };
  main.env = [
    ...main.env.filter(({ name }) => !Object.hasOwn(variables, String(name))),
    ...Object.entries(variables).map(([name, value]) => ({ name, value: unexpanded(value) })),
    counter(POD_VARIABLES.retries, "job-index-failure-count"),
    counter(POD_VARIABLES.resumes, "job-index-ignored-failure-count"),
  ];
  const entry = entryScript(order, carried.isScript, allotImage !== undefined);
  main.command = ["/bin/sh", "-c", unexpanded(entry), "allot", ...(main.command ?? [])];
  main.terminationMessagePath = undefined;
  // The pod's first process then reaps orphans, which Node cannot.
  if (!pod.hostPID) pod.shareProcessNamespace ??= true;
  const volumeMounts = [mount(pod, main, POD_PATHS.own, { emptyDir: {} })];
  if (allotImage === undefined) return;

  const copy = [
    `from=$(dirname "$(readlink -f "$(command -v allot)")")`,
    `mkdir -p ${POD_PATHS.programs}`,
    `cp "$from/allot" "$from/allot-bin" ${POD_PATHS.programs}`,
  ];
  // A quota wants amounts of every container. Those of one that runs first are not added to the others'.
  const amounts = ({ cpu, memory }: Data = {}): Data => ({ cpu, memory });
  const bringsAllot = {
    name: "allot",
    image: allotImage,
    command: ["/bin/sh", "-c", unexpanded(copy.join(" && "))],
    resources: { requests: amounts(main.resources.requests), limits: amounts(main.resources.limits) },
    terminationMessagePolicy: "FallbackToLogsOnError",
    volumeMounts,
    ...RESTRICTED_CONTAINER,
  };
  pod.initContainers = [...(pod.initContainers ?? []), bringsAllot];
}

/** An image may hold allot 0.1.0, which cannot supervise, or for a script none at all. Such a job runs as it always did. */
function entryScript(order: PodOrder, isScript: boolean, isBrought: boolean): string {
  const { tag, frozen, finishing, request, timeSeconds } = order;
  const refuse = (reason: string): string =>
    `{ echo ${shellQuote(reason)} | tee ${POD_PATHS.end}; exit 127; }`;
  const start = [
    "exec 2>&1",
    `echo ${shellQuote(logMarks(tag).start)}`,
    ...(isBrought ? [`export PATH=${POD_PATHS.programs}:$PATH`] : []),
    `ALLOT_ROLE=pod allot submit ${isBrought ? "" : "2>/dev/null "}&& ALLOT_ROLE=pod exec allot submit -- "$@"`,
  ];
  if (isBrought)
    return [...start, refuse("allot cannot start in this image; it needs glibc, which Alpine lacks")].join(
      "\n",
    );
  const remedy = "set allot_image under [kubernetes] in a profile";
  const needsAllot = frozen || request.signal || finishing.resume || finishing.stallSeconds;
  const warning = `allot: warning: the image has no current allot, so the job is not measured or retried; ${remedy}`;
  return [
    ...start,
    ...(isScript
      ? []
      : [`command -v allot >/dev/null || ${refuse(`the image has no allot on its PATH; ${remedy}`)}`]),
    ...(needsAllot
      ? [refuse(`this job needs a current allot, which the image lacks; ${remedy}`)]
      : [`echo ${shellQuote(warning)}`, ...unsupervised(timeSeconds)]),
  ].join("\n");
}

/** The shell stays, since a command that saves its work and exits 0 when told to stop has not completed. */
function unsupervised(timeSeconds: number | null): string[] {
  return [
    `${timeSeconds ? `timeout -k 30 ${timeSeconds} ` : ""}"$@" &`,
    "trap 'kill $!; wait $!; exit 143' TERM",
    "wait $!",
  ];
}

/** The volume is named after its directory. */
function mount(pod: PodSpec, container: Container, mountPath: string, source: Data): Data {
  const name = mountPath.slice(1);
  pod.volumes = [...(pod.volumes ?? []), { name, ...source }];
  container.volumeMounts = [...(container.volumeMounts ?? []), { name, mountPath }];
  return { name, mountPath };
}

function piecesOf(archive: Buffer = Buffer.alloc(0)): Buffer[] {
  return Array.from({ length: Math.ceil(archive.length / PIECE_BYTES) }, (_, at) =>
    archive.subarray(at * PIECE_BYTES, (at + 1) * PIECE_BYTES),
  );
}
