// Jobs of several pods, under a real kubelet.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { until } from "../support/allot.js";
import { IN_OWN_DIRECTORY, podUser, pythonPath } from "./pods.js";

const TWO_NODES = ["--nodes", "2", "--tasks-per-node", "1"];

test("a two-pod all-reduce finishes after an eviction", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  me.write(
    "reduce.py",
    `import os, time
import torch, torch.distributed as dist
dist.init_process_group("gloo")
attempt = os.environ["ALLOT_ATTEMPT"]
while True:
    total = torch.tensor([dist.get_rank() + 1])
    dist.all_reduce(total)
    print(f"attempt {attempt} rank {dist.get_rank()} sum {total.item()}")
    if attempt == "2": break
    time.sleep(1)
dist.destroy_process_group()`,
  );
  const id = await me.submit([
    ...TWO_NODES,
    "--resume",
    "1",
    "--framework",
    "torch",
    pythonPath(),
    "reduce.py",
  ]);
  const evicted = await me.podSaying(id, /sum 3/, 1);
  await me.copied(id, /rank 1 sum/);
  await me.followed(id, evicted);
  me.evict(evicted);
  const { state, attempts, used } = await me.json(["wait", id]);
  expect([state, ...attempts.map((attempt) => attempt.state)]).toEqual([
    "completed",
    "preempted",
    "completed",
  ]);
  expect(used.memoryBytes).toBeGreaterThan(50 << 20);
  const [first, second] = me.output(id).split(/^allot: attempt 2 starts; attempt 1 ended as preempted.*/m);
  for (const rank of [0, 1]) {
    expect(first).toContain(`attempt 1 rank ${rank} sum 3\n`);
    expect(second).toContain(`attempt 2 rank ${rank} sum 3\n`);
  }
  expect(me.output(id)).not.toContain("is gone");
});

test("a pod that looks for the first too soon leaves no miss for the DNS to remember", async () => {
  const me = await podUser('pod.schedulingGates = [{ name = "test" }]');
  const id = await me.submit([...TWO_NODES, "true"]);
  const names = await until(
    () =>
      me.pods(id).length === 2 &&
      me
        .pods(id)
        .map(({ metadata }) => metadata.name)
        .sort(),
    undefined,
    120,
  );
  const open = (name) => me.kubectl("patch", "pod", name, "-p", '{"spec": {"schedulingGates": null}}');
  open(names[1]);
  const denial = new RegExp(`"(\\w+) IN ${id.split(":")[1]}-0\\..* NXDOMAIN`);
  const [, type] = await until(() => denial.exec(readFileSync(me.env.DNS_LOG, "utf8")), undefined, 120);
  expect(type).toMatch(/^TYPE\d+$/);
  open(names[0]);
  expect((await me.json(["wait", id])).state).toBe("completed");
});

test("with no keeper, all pods run again after one fails, also one that had finished, and every log is kept", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  const script = `echo rank $ALLOT_RANK of attempt $ALLOT_ATTEMPT; case $ALLOT_RANK$ALLOT_ATTEMPT in
    01) touch 1 ;; 02) touch 2; sleep 600 ;; *) until [ -e $ALLOT_ATTEMPT ]; do sleep 0.1; done; exit 7 ;; esac`;
  const id = await me.submit([...TWO_NODES, "--retries", "1", "sh", "-c", script]);
  me.killKeeper(id);
  await me.jobEnds(id);
  expect(await me.json(["wait", id])).toMatchObject({
    attempts: Array(2).fill({ state: "failed", exitCode: 7 }),
  });
  const attempts = me.output(id).split("attempt 2 starts");
  expect(attempts.map((text) => text.match(/^rank.*/gm).sort())).toEqual([
    ["rank 0 of attempt 1", "rank 1 of attempt 1"],
    ["rank 0 of attempt 2", "rank 1 of attempt 2"],
  ]);
});

test("a job that gets only some of its pods lets go, and says why", async () => {
  const me = await podUser('start_timeout = "15s"');
  const id = await me.submit(["--nodes", "2", "--gpus-per-node", "3", "--tasks-per-node", "1", "true"]);
  me.killKeeper(id);
  await me.jobEnds(id);
  await until(() => me.pods(id).every(({ status }) => status.phase === "Failed"), undefined, 120);
  expect(await me.json(["wait", id])).toMatchObject({
    state: "failed",
    reason: expect.stringMatching(
      /^1 of its 2 pods did not start within 15s, so the rest let go: .*Insufficient nvidia/,
    ),
  });
});

// Kueue itself does not run here. The policy refuses what its webhook does.
test("a held job is out of Kueue's reach until its release, which leaves suspend to Kueue", async () => {
  const me = await podUser(`partition_as = "kueue"\n${IN_OWN_DIRECTORY}`);
  const queueOf = (object) => `${object}.metadata.labels[?'kueue.x-k8s.io/queue-name']`;
  const admission = { apiVersion: "admissionregistration.k8s.io/v1", metadata: { name: me.namespace } };
  me.create({
    ...admission,
    kind: "ValidatingAdmissionPolicy",
    spec: {
      matchConstraints: {
        namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": me.namespace } },
        resourceRules: [
          { apiGroups: ["batch"], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["jobs"] },
        ],
      },
      validations: [{ expression: `object.spec.suspend || ${queueOf("object")} == ${queueOf("oldObject")}` }],
    },
  });
  me.create({
    ...admission,
    kind: "ValidatingAdmissionPolicyBinding",
    spec: { policyName: me.namespace, validationActions: ["Deny"] },
  });
  const standing = (id) => {
    const { metadata, spec } = JSON.parse(me.kubectl("get", "job", id.split(":")[1], "-o", "json"));
    return `${metadata.labels["kueue.x-k8s.io/queue-name"]} ${spec.suspend}`;
  };
  const first = await me.submit(["sh", "-c", "until [ -e go ]; do sleep 0.1; done"]);
  const queued = await me.submit(["--partition", "team", "--after", first, "true"]);
  const plain = await me.submit(["--after", first, "true"]);
  expect([queued, plain].map(standing)).toEqual(["allot-held true", "allot-held true"]);
  me.write("go", "");
  await me.jobEnds(plain);
  await me.reaches(queued, ({ reason }) => reason === "Kueue has not admitted it from the queue team", 120);
  expect([queued, plain].map(standing)).toEqual(["team true", "undefined false"]);
});
