// Jobs of one pod, under a real kubelet, in an image that has no allot.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { chmodSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { AWKWARD, holds } from "../submit/support.js";
import { scratch, until } from "../support/allot.js";
import { allotImage, IN_OWN_DIRECTORY, podUser, pythonPath, STOCK_IMAGE } from "./pods.js";

const SAVES = [
  "sh",
  "-c",
  "trap 'echo saved; exit 0' TERM; echo begun $ALLOT_ATTEMPT; while :; do sleep 0.1; done 2>&-",
];

test("the one command line gives its output and status, and is measured", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  const script = 'echo "$PWD $SECRET $ADDED $OMP_NUM_THREADS"; printf "[%s]" "$@" >/dev/stderr; exit 99';
  const flags = ["--cpus", "2", "--memory", "600M", "--time", "5m", "--env", "ADDED=a, $(b)", "--wait"];
  const ran = await me.run(["submit", ...flags, "--", "bash", "-c", script, "bash", ...AWKWARD], {
    SECRET: "hunter2",
  });
  const output = `${me.cwd}  a, $(b) 2\n${AWKWARD.map((word) => `[${word}]`).join("")}`;
  expect(ran).toMatchObject({ status: 99, stdout: output });
  const [failed] = await me.json(["status"]);
  expect(failed).toMatchObject({
    state: "failed",
    exitCode: 99,
    host: "node-1",
    used: { cpuSeconds: expect.any(Number), memoryBytes: expect.any(Number), lowerBound: false },
  });
  expect(me.output(failed.id)).toBe(output);
});

test("in a restricted namespace, a frozen script reads a volume and a secret, and a sweep's results come back", async () => {
  const me = await podUser(`
[kubernetes.pod]
securityContext = { runAsUser = 1000 }
volumes = [{ name = "data", persistentVolumeClaim = { claimName = "data" } }]
[[kubernetes.pod.containers]]
securityContext = { readOnlyRootFilesystem = true }
volumeMounts = [{ name = "data", mountPath = "/data" }]
envFrom = [{ secretRef = { name = "token" } }]
`);
  const data = scratch();
  chmodSync(data, 0o755);
  writeFileSync(join(data, "input"), "from the volume\n");
  const storage = { accessModes: ["ReadWriteOnce"], storageClassName: me.namespace };
  const size = { storage: "1Mi" };
  me.create({
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { name: me.namespace },
    spec: { ...storage, capacity: size, hostPath: { path: data } },
  });
  me.create({
    apiVersion: "v1",
    kind: "PersistentVolumeClaim",
    metadata: { name: "data" },
    spec: { ...storage, resources: { requests: size } },
  });
  me.kubectl("create", "secret", "generic", "token", "--from-literal=TOKEN=s3cret");
  me.kubectl("label", "namespace", me.namespace, "pod-security.kubernetes.io/enforce=restricted");

  execFileSync("git", ["init", "-q"], { cwd: me.cwd });
  mkdirSync(join(me.cwd, "bin"));
  const script =
    'echo "$(id -u) $TOKEN $(cat /data/input) $(wc -c <noise)"; echo "{\\"twice\\": $(($1 * 2))}" >"$ALLOT_RESULT"';
  writeFileSync(join(me.cwd, "bin/step"), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  // More than one ConfigMap holds.
  me.write("noise", randomBytes(1_500_000));
  me.write("items", "3\n4\n");
  const id = await me.submit(["--freeze", "--each", "items", join(me.cwd, "bin/step")]);
  me.write("bin/step", "exit 1");
  const { state, items } = await me.json(["wait", id]);
  expect(state).toBe("completed");
  expect(readFileSync(items[1].output, "utf8")).toBe("1000 s3cret from the volume 1500000\n");
  expect((await me.json(["results", id])).map(({ result }) => result)).toEqual([{ twice: 6 }, { twice: 8 }]);

  me.write("noise", randomBytes(9 << 20));
  expect((await me.run(["submit", "--freeze", "true"])).stderr).toMatch(
    /a pod takes at most 8 MiB.*noise \(9 MiB\)/s,
  );
  expect(me.records()).toHaveLength(1);
});

test("running out of memory or time, an eviction and a cancel each give their state and a whole log", async () => {
  const me = await podUser();
  const ids = await Promise.all([
    me.submit(["--memory", "200M", "sh", "-c", `echo begun; perl -e '${holds(400)}' 2>&-; echo went on`]),
    me.submit(["--time", "15s", ...SAVES]),
    me.submit(SAVES),
    me.submit(SAVES),
  ]);
  const [, , evicted, cancelled] = ids;
  const behind = await me.submit(["--after", evicted, "true"]);
  for (const id of [evicted, cancelled]) await me.followed(id, await me.podSaying(id, /begun/));
  me.evict(await me.podSaying(evicted, /begun/));
  await me.run(["cancel", cancelled]);
  const ends = await me.json(["wait", ...ids, behind]);
  expect(ends.map(({ state }) => state)).toEqual([
    "out-of-memory",
    "timeout",
    "preempted",
    "cancelled",
    "cancelled",
  ]);
  expect(ends[2].reason).toMatch(/Eviction API/);
  expect(me.output(ids[0])).toMatch(/^begun\n(Killed\n)?went on\n$/);
  for (const id of ids.slice(1)) expect(me.output(id)).toMatch(/^begun 1\n(followed .*\n)?saved\n$/);
  await until(() => me.pods(cancelled).length === 0, undefined, 120);
});

test("with no keeper, the cluster makes every attempt, and the log says what is gone", async () => {
  const me = await podUser();
  const waits =
    'echo begun $ALLOT_ATTEMPT; [ $ALLOT_ATTEMPT = 2 ] || until [ -e "$ALLOT_STOP_FILE" ]; do sleep 0.1; done';
  const jobs = {
    resumed: ["--time", "1h", "--signal", "USR1@3580s", "--resume", "1", "sh", "-c", waits],
    retried: ["--retries", "1", "sh", "-c", "echo try $ALLOT_ATTEMPT; exit 3"],
    stalled: ["--stall", "1s", "sleep", "600"],
    requeued: ["--requeue", "sh", "-c", "echo begun $ALLOT_ATTEMPT; [ $ALLOT_ATTEMPT = 2 ] || sleep 600"],
    evicted: ["--output", "used.out", "sh", "-c", "echo begun; sleep 600"],
    evictedLast: [
      "--retries",
      "1",
      "sh",
      "-c",
      "echo try $ALLOT_ATTEMPT; [ $ALLOT_ATTEMPT = 2 ] && sleep 600",
    ],
    evictedRank: ["--nodes", "2", "--tasks-per-node", "1", "sh", "-c", "echo rank $ALLOT_RANK; sleep 600"],
  };
  me.write("used.out", "an earlier job's\n");
  const ids = [];
  for (const args of Object.values(jobs)) {
    // Suspended, so that the keeper has seen no pod when it is killed.
    ids.push(await me.submit(["--extra", "kubernetes:suspend=true", ...args]));
    me.killKeeper(ids.at(-1));
  }
  me.kubectl("patch", "job", ...ids.map((id) => id.split(":")[1]), "-p", '{"spec": {"suspend": false}}');
  for (const id of ids.slice(3, 5)) me.evict(await me.podSaying(id, /begun/));
  await me.podSaying(ids[6], /rank 0/);
  me.evict(await me.podSaying(ids[6], /rank 1/, 1));
  me.evict(await me.podSaying(ids[5], /try 2/));
  for (const id of ids) await me.jobEnds(id);
  await until(
    () =>
      ids
        .slice(3)
        .map((id) => me.pods(id).length)
        .join() === "1,0,1,1",
    undefined,
    120,
  );

  const ends = await me.json(["wait", ...ids]);
  expect(ends.map(({ attempts }) => attempts.map(({ state }) => state).join())).toEqual([
    "timeout,completed",
    "failed,failed",
    "failed",
    "preempted,completed",
    "preempted",
    "failed,preempted",
    "preempted",
  ]);
  expect(ends[1]).toMatchObject({ exitCode: 3, reason: "--retries 1 is used up", lastLines: ["try 2"] });
  expect(ends[2].reason).toBe("it stalled: no output for 1s");
  expect(me.output(ids[0])).toBe(
    "begun 1\nallot: attempt 2 starts; attempt 1 ended as timeout: it stopped at the warning\nbegun 2\n",
  );
  expect(me.output(ids[3])).toMatch(
    /^allot: .* is gone.*\nallot: attempt 2 starts; .* preempted.*\nbegun 2\n$/,
  );
  expect(me.read("used.out")).toMatch(/^allot: the output is gone.*\n$/);
  expect(me.output(ids[5])).toMatch(/^try 1\nallot: attempt 2 starts.*\nallot: .* of attempt 2 is gone.*\n$/);
  expect(me.output(ids[6])).toMatch(/\nrank 0\nallot: the output of 1 pod of attempt 1 is gone.*\n$/);
});

test("a job that is deleted with no word of its end has no time, and one with a full disk loses no line", async () => {
  const me = await podUser();
  const deleted = await me.submit(["sh", "-c", "echo begun; sleep 600"]);
  await me.copied(deleted, /begun/);
  me.killKeeper(deleted);
  me.kubectl("delete", "job", deleted.split(":")[1], "--cascade=foreground");
  expect(await me.json(["wait", deleted])).toMatchObject({ state: "cancelled", used: { timeSeconds: null } });

  symlinkSync("/dev/full", join(me.cwd, "full.out"));
  const full = await me.submit(["--output", "full.out", "echo", "precious"]);
  expect((await me.run(["wait", full])).stderr).toMatch(/output .* is not whole.*ENOSPC/);
  rmSync(join(me.cwd, "full.out"));
  await until(async () => (await me.run(["logs", full])).stdout === "precious\n", undefined, 120);
});

test("a job that the cluster deletes as it ends has still completed", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  const id = await me.submit([
    "--extra",
    "kubernetes:ttlSecondsAfterFinished=0",
    "sh",
    "-c",
    "echo begun; until [ -e go ]; do sleep 0.1; done",
  ]);
  await me.followed(id, await me.podSaying(id, /begun/));
  me.write("go", "");
  await until(() => me.kubectl("get", "jobs", "-o", "name") === "", undefined, 120);
  expect(await me.json(["wait", id])).toMatchObject({ state: "completed", exitCode: 0 });
});

test("a log that its node has rotated is whole if it was followed, and otherwise says so", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  const floods = `echo first; until [ -e more ]; do sleep 0.1; done; echo second
    until [ -e go ]; do sleep 0.1; done; perl -e 'print "x" x 999, "\\n" for 1..10200'
    until [ -e rotated ]; do sleep 0.1; done; echo last`;
  const [followed, missed] = await Promise.all([0, 1].map(() => me.submit(["sh", "-c", floods])));
  for (const id of [followed, missed]) await me.copied(id, /first/);
  // A keeper first reads what there is, so this line shows that it has begun to follow.
  me.write("more", "");
  for (const id of [followed, missed]) await me.copied(id, /second/);
  me.killKeeper(missed);
  me.write("go", "");
  await until(() => me.output(followed).length > 10_200_000, undefined, 200);
  for (const id of [followed, missed]) await me.podSaying(id, /^(?!allot-pod)/);
  me.write("rotated", "");
  await me.run(["wait", followed, missed]);
  expect(me.output(followed).replace(/^x{999}\n/gm, "")).toBe("first\nsecond\nlast\n");
  expect(me.output(missed).replace(/^x+\n/gm, "")).toMatch(
    /^first\nsecond\nallot: some output of pod \S+ is gone here.*\nlast\n$/,
  );
});

test("allot passes a warning on and leaves no zombie, and a data loader has its shared memory", async () => {
  const me = await podUser(IN_OWN_DIRECTORY);
  me.write(
    "load.py",
    `import torch
data = torch.utils.data.TensorDataset(torch.zeros(128, 3, 224, 224))
print(*next(iter(torch.utils.data.DataLoader(data, batch_size=128, num_workers=1)))[0].shape)`,
  );
  const orphans = `trap warned=yes USR1; (true &); sleep 0.5
    while grep -qs '^State:.Z' /proc/*/status; do sleep 0.1; done; echo reaped; until [ $warned ]; do sleep 0.1; done; echo warned`;
  const ids = await Promise.all([
    me.submit(["--memory", "2G", pythonPath(), "load.py"]),
    me.submit(["--time", "1h", "--signal", "USR1@3590s", "--gpus", "1", "sh", "-c", orphans]),
  ]);
  expect(await me.json(["wait", ...ids])).toMatchObject([
    { state: "completed" },
    { state: "completed", warned: true },
  ]);
  expect(me.output(ids[0])).toContain("128 3 224 224\n");
  expect(me.output(ids[1])).toMatch(
    /^allot: warning: this pod asked for 1 GPU, but has 0.*\n(.*\n)*reaped\nwarned\n$/,
  );
});

test("a pod that is refused, or cannot start, says why", async () => {
  const me = await podUser('start_timeout = "5s"');
  const noImage = await me.submit(["--image", "localhost/missing:1", "true"]);
  const noNode = await me.submit(["--gpus", "9", "true"]);
  await me.reaches(noNode, ({ reason }) => /Unschedulable.*Insufficient nvidia.com\/gpu/.test(reason), 200);
  expect(await me.json(["wait", noImage])).toMatchObject({
    state: "failed",
    reason: expect.stringMatching(/^its image was not to be had for 5s: .*localhost\/missing:1/),
  });
  me.kubectl("create", "quota", "memory", "--hard=requests.memory=1G");
  await until(() => me.kubectl("get", "quota", "memory", "-o", "jsonpath={.status.used}"), undefined, 120);
  const refused = await me.submit(["true"]);
  await me.reaches(refused, ({ reason }) => /^FailedCreate: .*quota/.test(reason), 200);
});

test("a manifest keeps its whole template, and an image may hold allot, or for a script none", async () => {
  const me = await podUser();
  me.kubectl("create", "secret", "generic", "token", "--from-literal=key=s3cret");
  const container = {
    name: "trainer",
    image: STOCK_IMAGE,
    command: ["sh", "-c"],
    args: ["echo $(TOKEN) $(id -u) $(cat /shared/note); allot job >/dev/null"],
    env: [{ name: "TOKEN", valueFrom: { secretKeyRef: { name: "token", key: "key" } } }],
    resources: { requests: { cpu: "500m" } },
    volumeMounts: [{ name: "shared", mountPath: "/shared" }],
  };
  const spec = {
    restartPolicy: "Never",
    securityContext: { runAsUser: 1234 },
    volumes: [{ name: "shared", emptyDir: {} }],
    initContainers: [{ ...container, name: "first", args: ["echo hello >/shared/note"] }],
    containers: [container],
  };
  const metadata = { name: "mine" };
  me.write(
    "job.json",
    JSON.stringify({ apiVersion: "batch/v1", kind: "Job", metadata, spec: { template: { spec } } }),
  );
  me.write("job.sh", "#!/bin/sh\ntrap 'exit 0' TERM; echo plain; while :; do sleep 0.1; done\n");
  const own = me.run(["submit", "--wait", "--file", "job.json"]);
  const bare = join(scratch(), ".config/allot");
  mkdirSync(bare, { recursive: true });
  writeFileSync(join(bare, "profile.toml"), readFileSync(me.profile, "utf8").replace(/^allot_image.*/m, ""));
  const without = (...args) => me.run(["submit", "--wait", ...args], { XDG_CONFIG_HOME: join(bare, "..") });
  const [kept, inImage, script, command] = await Promise.all([
    own,
    without("--image", allotImage(), "sh", "-c", "echo $ALLOT_ATTEMPT"),
    without("--time", "10s", "--file", "job.sh"),
    without("true"),
  ]);
  expect(kept).toMatchObject({ status: 0, stderr: expect.stringMatching(/requests cpu with no limit/) });
  expect(kept.stdout).toMatch(/^s3cret 1234 hello\nallot: warning: this pod requests CPUs but has no limit/);
  expect(inImage).toMatchObject({ status: 0, stdout: "1\n" });
  expect(script).toMatchObject({ status: 124, stdout: expect.stringMatching(/no current allot.*\nplain\n/) });
  expect(command).toMatchObject({
    status: 127,
    stderr: expect.stringContaining("the image has no allot on its PATH"),
  });

  const sent = await me.run(["submit", "--file", "job.sh"], { XDG_CONFIG_HOME: join(bare, "..") });
  const id = sent.stdout.trim();
  me.kubectl("delete", "pod", await me.podSaying(id, /plain/));
  expect((await me.json(["wait", id])).state).toMatch(/^(failed|preempted)$/);
});
