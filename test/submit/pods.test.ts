// What can be known of pods with no cluster. test/clusters/kubernetes*.test.ts run them.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parse } from "yaml";
import { render } from "../../src/index.js";
import { logMarks, POD_STATUS } from "../../src/schedulers/kit/pods.js";
import { parseObjects } from "../../src/schedulers/kubernetes/control-output.js";
import { endOfAttempt, podsByAttempt, statusForNext } from "../../src/submit/attempts/pods.js";
import { endMessage, jobEndOf } from "../../src/submit/worker/pod/job-end.js";
import { LogReader } from "../../src/submit/worker/pod/log-reader.js";
import { scratch } from "../support/allot.js";

describe("a profile's patch", () => {
  function podOf(patch: string, request = {}) {
    const cwd = scratch();
    writeFileSync(join(cwd, "site.toml"), `[kubernetes]\nimage = "x"\n${patch}`);
    const { output } = render(request, {
      to: "kubernetes",
      profile: "site.toml",
      cwd,
      env: {},
      command: ["true"],
    });
    return parse(output).spec.template;
  }

  test("is merged with what the request asks for, which wins", () => {
    const { metadata, spec } = podOf(
      `[kubernetes.pod]
      metadata.labels.team = "a"
      spec.tolerations = [{ key = "gpu", operator = "Exists" }]
      serviceAccountName = "site"
      containers = [{ resources.limits = { cpu = 9, "rdma/hca" = 1 }, volumeMounts = [{ name = "own", mountPath = "/dev/shm" }] }]`,
      { cpus: 2, extraArgs: { kubernetes: { serviceAccountName: "mine" } } },
    );
    expect([metadata.labels, spec.tolerations.length, spec.serviceAccountName]).toEqual([
      { team: "a" },
      1,
      "mine",
    ]);
    expect(spec.containers).toHaveLength(1);
    expect(spec.containers[0].resources.limits).toEqual({ cpu: "2", "rdma/hca": 1 });
    expect(spec.containers[0].volumeMounts).toEqual([{ name: "own", mountPath: "/dev/shm" }]);
  });

  test("takes rights away only from a user who is not root, and keeps what it says itself", () => {
    expect(podOf("pod.securityContext.runAsUser = 0").spec.containers[0].securityContext).toBeUndefined();
    const own = "pod.containers = [{ securityContext = { runAsUser = 7, allowPrivilegeEscalation = true } }]";
    expect(podOf(own).spec.containers[0].securityContext).toEqual({
      runAsUser: 7,
      runAsNonRoot: true,
      allowPrivilegeEscalation: true,
      capabilities: { drop: ["ALL"] },
    });
  });

  test.each([
    ['pod = "x"', /kubernetes.pod cannot be/],
    ['pod.volumes = { name = "a" }', /volumes must be a list/],
    ['start_timeout = "soon"', /start_timeout/],
    ['partition_as = "volcano"', /partition_as cannot be/],
  ])("%s is refused", (patch, message) => expect(() => podOf(patch)).toThrow(message));
});

describe("a pod's log", () => {
  const marks = logMarks("tag");
  const stamped = (texts: string[], times: number[]): string[] =>
    texts.map((text, at) => `2026-01-01T00:00:00.${`${times[at]}`.padStart(9, "0")}Z ${text}`);
  function copy(readings: string[][]): string {
    const copied = { atStamp: 0, lines: 0 };
    const read = (lines: string[]): string[] => {
      const reader = new LogReader("tag", { name: "p", isMarked: true }, copied);
      return lines.map((line) => reader.take(line, "\n"));
    };
    return readings.flatMap(read).join("");
  }

  test("is copied once, wherever its readings break off, also where lines have one time", () => {
    const lines = fc.array(fc.tuple(fc.stringMatching(/^[a-c ]*$/), fc.nat(1)));
    fc.assert(
      fc.property(lines, fc.array(fc.nat(12)), (pairs, breaks) => {
        const texts = pairs.map(([text]) => text);
        const steps = [0, ...pairs.map(([, step]) => step), 1];
        const times = steps.map((_, at) => steps.slice(0, at + 1).reduce((a, b) => a + b));
        const log = stamped([marks.start, ...texts, `tail${marks.end}{"lines":${texts.length}}`], times);
        const readings = [...breaks.map((length) => log.slice(0, length)), log];
        expect(copy(readings)).toBe(`${texts.map((text) => `${text}\n`).join("")}tail`);
      }),
    );
  });

  test("says where its start, its middle or some lines are gone", () => {
    const log = stamped([marks.start, "a", "b", "c", `${marks.end}{"lines":3}`], [1, 2, 3, 4, 5]);
    expect(copy([log.slice(2)])).toMatch(/^allot: some output of pod p is gone here.*\nb\nc\n$/);
    expect(copy([log.slice(0, 2), log.slice(3)])).toMatch(/^a\nallot: some output .*\nc\n$/);
    expect(copy([log.toSpliced(2, 1)])).toBe(
      "a\nc\nallot: 1 line of the output of pod p could not be copied\n",
    );
  });
});

test.each([
  [{ retries: 1 }, { retries: 0 }, { state: "failed", exitCode: 1 }, POD_STATUS.retry],
  [{ retries: 1 }, { retries: 1 }, { state: "failed", exitCode: 1 }, undefined],
  [{ retries: 1 }, { retries: 0 }, { state: "failed", exitCode: 127 }, undefined],
  [{ retries: 1 }, { retries: 0 }, { state: "preempted" }, POD_STATUS.retry],
  [{ retries: 1, resume: 1 }, { retries: 1, resume: 0 }, { state: "timeout" }, POD_STATUS.resume],
  [{ retries: 1, resume: 1 }, { retries: 0, resume: 1 }, { state: "preempted" }, undefined],
  [{ retries: 1, resume: 1 }, { retries: 0, resume: 0 }, { state: "out-of-memory" }, undefined],
] as const)("with %o, having spent %o, %o gives the status %s", (finishing, spent, end, status) => {
  expect(statusForNext({ finishing, request: {} }, { resume: 0, ...spent }, end)).toBe(status);
});

test("an eviction explains another pod's failure, and figures that one pod lacks are unknown", () => {
  const failed = {
    state: "failed",
    exitCode: 1,
    startedAt: 1,
    endedAt: 5,
    cpuSeconds: 2,
    memoryBytes: 9,
  } as const;
  const evicted = { state: "preempted", exitCode: 0, startedAt: 2, endedAt: 7, cpuSeconds: 3 } as const;
  expect(jobEndOf([failed, evicted], 0)).toMatchObject({
    state: "preempted",
    endedAt: 7,
    cpuSeconds: 5,
    memoryBytes: undefined,
  });
  expect(jobEndOf([{ ...failed, exitCode: 143 }, failed], 1).exitCode).toBe(1);
  const gpus = Array(64).fill({ uuid: "GPU-".padEnd(40, "0"), memoryBytes: 1, utilization: 1 });
  expect(JSON.parse(endMessage({ ...failed, gpus, lastLines: ["x".repeat(3000)] }))).toEqual(failed);
});

describe("what the cluster says of a job", () => {
  const pod = (status: unknown, name = "p") => ({
    kind: "Pod",
    metadata: { name, labels: { "job-name": "j" } },
    spec: {},
    status,
  });
  const ended = (terminated: unknown) => [{ name: "main", state: { terminated } }];
  function endOf(...pods: unknown[]) {
    const items = [{ kind: "Job", metadata: { name: "j" }, spec: {} }, ...pods];
    return podsByAttempt(parseObjects(JSON.stringify({ items }))[0].pods).map(endOfAttempt);
  }

  test("a pod of allot 0.1.0 that exits 0 at its eviction has not completed", () => {
    const conditions = [{ type: "DisruptionTarget", status: "True", message: "drained" }];
    const evicted = pod({ phase: "Succeeded", conditions, containerStatuses: ended({ exitCode: 0 }) });
    const next = pod({ phase: "Failed", containerStatuses: ended({ exitCode: 4 }) }, "q");
    expect(endOf(evicted, next)).toMatchObject([
      { state: "preempted", reason: "drained" },
      { state: "failed", exitCode: 4 },
    ]);
  });

  test("the kubelet's eviction for disk has its own words", () => {
    const containerStatuses = ended({ exitCode: 137, message: "The container could not be located" });
    expect(
      endOf(pod({ phase: "Failed", reason: "Evicted", message: "too much disk", containerStatuses })),
    ).toMatchObject([{ state: "preempted", reason: "evicted: too much disk" }]);
  });
});
