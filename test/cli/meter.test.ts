import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { holds, standIns, user } from "../submit/support.js";
import { ALLOT, alive, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

const MiB = 2 ** 20;

function expectNear(bytes, mebibytes) {
  expect(bytes / MiB).toBeGreaterThan(mebibytes * 0.9);
  expect(bytes / MiB).toBeLessThan(mebibytes * 1.1);
}

test.each([
  ["a spike at the moment of exit", [], `sleep 2; ${holds(200)}; kill 9, $$`, 200],
  [
    "a spike in a short-lived grandchild",
    [],
    `sleep 1; system "sh", "-c", q(perl -e '${holds(200)}'; true); sleep 1`,
    200,
  ],
  [
    "pages that forked workers share",
    [],
    `${holds(150)}; for (1..7) { fork or sleep 2, exit } 1 while wait > 0`,
    150,
  ],
  [
    "what forked workers hold for themselves",
    [],
    `for (1..3) { fork or ${holds(60)}, sleep(4), exit } 1 while wait > 0`,
    180,
  ],
  [
    "the last spikes of two tasks, less allot itself",
    ["--tasks", "2"],
    `${holds(100)}; open F, ">held.$$"; 1 until (() = glob "held.*") == 2`,
    200,
  ],
  [
    "a task's last spike beside a larger task",
    ["--tasks", "2"],
    `if ($ENV{ALLOT_RANK}) { sleep 2; ${holds(100)}; open F, ">done" } else { ${holds(150)}; sleep 1 until -e "done" }`,
    250,
  ],
  [
    "only one of two tasks' peaks where they take turns",
    ["--tasks", "2"],
    `sleep 1 until !$ENV{ALLOT_RANK} || -e "done.0"; ${holds(100)}; sleep 1; undef $held; open F, ">done.$ENV{ALLOT_RANK}"; sleep 1 until -e "done.1"`,
    103,
  ],
])("memory counts %s", async (_, flags, code, mebibytes) => {
  const { used } = await user(machine()).json(["submit", ...flags, "--wait", "perl", "-e", code]);
  expectNear(used.memoryBytes, mebibytes);
  expect(used.lowerBound).toBe(false);
});

test("memory leaves out the file cache", async () => {
  const script = "head -c 200000000 /dev/zero >big; cat big >/dev/null; sleep 0.3";
  const { used } = await user().json(["submit", "--wait", "sh", "-c", script]);
  expect(used.memoryBytes).toBeLessThan(20 * MiB);
});

test("each of a sweep's short items has its own CPU time", async () => {
  const me = user(machine());
  me.write("seconds", "0.05\n0.4\n");
  const { items } = await me.json([
    "submit",
    "--each",
    "seconds",
    "--wait",
    "perl",
    "-e",
    "1 while (times)[0] + (times)[1] < $ARGV[0]",
  ]);
  expect(items.map(({ used }) => used.cpuSeconds)).toEqual([
    expect.closeTo(0.06, 1),
    expect.closeTo(0.41, 1),
  ]);
});

test("CPU time counts workers that outlive their parent", async () => {
  const code = `for (1..2) { fork and next; fork and exit; 1 while (times)[0] + (times)[1] < 1.5; open F, ">done.$$"; sleep 1; exit }
    sleep 1 until (() = glob "done.*") == 2; sleep 2`;
  const { used } = await user().json(["submit", "--wait", "perl", "-e", code]);
  expect(used.cpuSeconds).toBeGreaterThan(2.7);
  expect(used.cpuSeconds).toBeLessThan(3.3);
});

test("a command leads its own group, as it would under a shell", async () => {
  const script = 'sleep 30 & trap "" TERM; kill -- -$$; wait $!; echo $?';
  expect((await user().run(["submit", "--wait", "bash", "-c", script])).stdout).toMatch(/^143$/m);
});

test.each([["1"], ["2"]])("the time limit reaches %s task(s) that timeout(1) runs", async (tasks) => {
  const me = user(machine());
  const saves = '$SIG{TERM} = sub { print "saved\\n"; exit }; sleep 50';
  const line = ["submit", "--tasks", tasks, "--time", "3s", "--wait", "timeout", "100", "perl", "-e", saves];
  const { id, state } = await me.json(line);
  expect(state).toBe("timeout");
  expect((await me.run(["logs", id])).stdout.match(/^saved$/gm)).toHaveLength(Number(tasks));
});

test("a task's crash is told by its signal", async () => {
  const code = "kill SEGV => $$ if $ENV{ALLOT_RANK}; sleep 50";
  const { stdout, status } = await user(machine()).run([
    "submit",
    "--tasks",
    "2",
    "--wait",
    "perl",
    "-e",
    code,
  ]);
  expect(stdout).toContain("task 1 was ended by SIGSEGV");
  expect(status).toBe(139);
});

test("the command has its own variables for Perl, and none of the reaper's", async () => {
  const given = { PERL5OPT: "-Mnone", PERL_UNICODE: "SDA", LANG: "xx_YY" };
  const { stdout } = await user().run(
    ["submit", "--wait", "sh", "-c", 'env | grep "PERL\\|^LANG" | sort; echo "$0"', "é"],
    given,
  );
  expect(stdout).toBe("LANG=xx_YY\nPERL5OPT=-Mnone\nPERL_UNICODE=SDA\né\n");
});

test("Python is told not to hold its output back, unless the user chose", async () => {
  const line = ["submit", "--wait", "sh", "-c", 'echo "[$PYTHONUNBUFFERED]"'];
  const me = user();
  expect([(await me.run(line)).stdout, (await me.run(line, { PYTHONUNBUFFERED: "" })).stdout]).toEqual([
    "[1]\n",
    "[]\n",
  ]);
});

test("a failure is explained by the first rank to fail, however much the others say after it", async () => {
  const script = `if [ $ALLOT_RANK = 1 ]; then until [ -e ready ]; do sleep 0.05; done; printf '10%%\\r90%%\\nno such file\\n' >&2; exit 3; fi
    trap 'seq 50 >&2; exit 1' TERM; touch ready; while :; do sleep 0.05; done`;
  expect(await user(machine()).json(["submit", "--tasks", "2", "--wait", "sh", "-c", script])).toMatchObject({
    exitCode: 3,
    failedRank: 1,
    lastLines: ["90%", "no such file"],
  });
});

test("what a task leaves in the background can still write its errors", async () => {
  const script = `if [ $ALLOT_RANK = 0 ]; then (sleep 0.5; echo late >&2; touch done) & else until [ -e done ]; do sleep 0.05; done; sleep 0.2; fi`;
  expect((await user(machine()).run(["submit", "--tasks", "2", "--wait", "sh", "-c", script])).stdout).toBe(
    "late\n",
  );
});

test("a script can signal its own allot run by its pid", async () => {
  const me = user();
  const task = "trap 'echo got; exit' USR1; touch ready; while :; do sleep 0.05; done";
  me.write(
    "job.sh",
    `#!/bin/sh\n"$1" run -- sh -c "${task}" &\nuntil [ -e ready ]; do sleep 0.05; done; kill -USR1 $!; wait\n`,
  );
  expect((await me.run(["submit", "--file", "job.sh", "--wait", ALLOT])).stdout).toBe("got\n");
});

/** Runs until the driver has been asked. */
const untilAsked = (here) => ["sh", "-c", `until [ -e ${here}/answered ]; do sleep 0.1; done; sleep 1`];

test("each NVIDIA card that the job holds has its peak memory and mean utilisation", async () => {
  const env = machine({ nvidia: { count: 3, uuids: ["GPU-a", "GPU-b", "GPU-c"] } });
  const { here } = standIns({
    "nvidia-smi": `PATH=\${PATH#*:} nvidia-smi "$@"; case "$*" in *utilization*) touch "$HERE/answered" ;; esac`,
  });
  const me = user({ ...env, PATH: `${here}:${env.PATH}`, ALLOT_IGNORE_PROCESSES: "python" });
  const apps = [
    { gpu_uuid: "GPU-a", pid: 1, used_memory: 2048, utilization: 80 },
    { gpu_uuid: "GPU-c", pid: 2, used_memory: 9, utilization: 9 },
  ];
  writeFileSync(join(env.ALLOT_SYSROOT, "apps.json"), JSON.stringify(apps));
  expect((await me.json(["submit", "--gpus", "2", "--wait", ...untilAsked(here)])).used.gpus).toEqual([
    { uuid: "GPU-a", memoryBytes: 2048 * MiB, utilization: 0.8 },
    { uuid: "GPU-b", memoryBytes: 0, utilization: 0 },
  ]);
});

test("so has an AMD card", async () => {
  const files = {
    "/sys/class/kfd/kfd/topology/nodes/1/properties":
      "simd_count 416\ndrm_render_minor 128\nunique_id 255\nlocation_id 768\n",
    "/dev/kfd": "",
    "/dev/dri/renderD128": "",
    "/sys/class/drm/renderD128/device/mem_info_vram_used": "5000000\n",
    "/sys/class/drm/renderD128/device/gpu_busy_percent": "37\n",
  };
  const env = machine({ files });
  const { here } = standIns({ grep: 'PATH=${PATH#*:} grep "$@"; touch "$HERE/answered"' });
  const me = user({ ...env, PATH: `${here}:${env.PATH}` });
  expect((await me.json(["submit", "--gpus", "1", "--wait", ...untilAsked(here)])).used.gpus).toEqual([
    { uuid: "GPU-00000000000000ff", memoryBytes: 5_000_000, utilization: 0.37 },
  ]);
});

test("a driver that hangs holds up no job, and is not left running", async () => {
  const env = machine({ gpus: 1 });
  const { here } = standIns({
    "nvidia-smi": `case "$*" in *utilization*) echo $$ >"$HERE/answered"; exec sleep 600 ;; esac; PATH=\${PATH#*:} exec nvidia-smi "$@"`,
  });
  const me = user({ ...env, PATH: `${here}:${env.PATH}`, ALLOT_PROBE_SECONDS: "600" });
  expect(await me.json(["submit", "--gpus", "1", "--wait", ...untilAsked(here)])).toMatchObject({
    state: "completed",
    used: { gpus: null },
  });
  await until(() => !alive(Number(readFileSync(join(here, "answered"), "utf8"))));
});
