// The library, and what happens when a scheduler misbehaves. Slurm's clients are stand-ins here.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { attach, submit } from "../../src/submit/submit.js";
import { until } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { standIns, untilFile, user } from "./support.js";

/** A Slurm that takes jobs and runs none. `queue` is what squeue prints. */
function slurm(scripts = {}) {
  const take =
    'for last; do :; done; id=$(grep -c ^sbatch "$HERE/calls"); echo "$id|N/A|PENDING|0|0:00|Priority|$last" >>"$HERE/queue"';
  const clients = standIns({
    sbatch: `${take}; echo "$id"`,
    squeue:
      '[ -e "$HERE/down" ] && { echo "Unable to contact slurm controller" >&2; exit 1; }; cat "$HERE/queue" 2>&-; true',
    sacct: 'echo "Slurm accounting storage is disabled" >&2; exit 1',
    scontrol: "echo 'MaxArraySize = 4'",
    ...scripts,
  });
  const me = user(clients.env);
  const queue = join(clients.here, "queue");
  const become = (state) => writeFileSync(queue, readFileSync(queue, "utf8").replaceAll("PENDING", state));
  return { ...clients, me, take, queue, become, options: { to: "slurm", env: me.env, cwd: me.cwd } };
}

test("the request may be a function of each item", async () => {
  const me = user(machine({ gpus: 4 }));
  const sweep = await submit(
    ["sh", "-c", 'echo "$0 $CUDA_VISIBLE_DEVICES" | sed "s/GPU-[^,]*/G/g"; test -e ok -o "$0" = a', "{name}"],
    {
      each: [
        { name: "a", gpus: 1 },
        { name: "b", gpus: 3 },
      ],
      request: ({ gpus }) => ({ gpus }),
      env: me.env,
      cwd: me.cwd,
    },
  );
  expect(await sweep.wait()).toMatchObject({ state: "failed", counts: { completed: 1, failed: 1 } });
  me.write("ok", "");
  const again = await attach(sweep.id, { env: me.env }).retryFailed();
  let text = "";
  for await (const chunk of again.logs({ follow: true })) text += Buffer.from(chunk);
  expect(text).toBe("==> local:2_2 <==\nb G,G,G\n");
  expect(await again.retryFailed()).toBe(null);
  await expect(submit(["x"], { gpus: 1 })).rejects.toThrow(/no option "gpus"/);
  await expect(submit("x y")).rejects.toThrow(/not a list of words/);
});

test("an aborted wait leaves the job running", async () => {
  const me = user();
  const job = await submit(untilFile(), { env: me.env, cwd: me.cwd });
  const stop = new AbortController();
  const waiting = job.wait({ signal: stop.signal });
  await until(async () => (await job.status()).state === "running");
  stop.abort();
  await expect(waiting).rejects.toThrow(/abort/);
  me.write("go", "");
  expect((await job.wait()).state).toBe("completed");
});

test("a hundred jobs cost one call a round, and a silent scheduler fails none", async () => {
  const { options, calls, become, here, queue, me } = slurm();
  const jobs = [];
  while (jobs.length < 100) jobs.push(await submit(["true"], options));
  const statuses = await Promise.all(jobs.map((job) => job.status()));
  expect(new Set(statuses.map(({ state, reason }) => `${state} ${reason}`))).toEqual(
    new Set(["pending Priority"]),
  );
  expect(calls("squeue")).toHaveLength(1);

  writeFileSync(join(here, "down"), "");
  expect(await jobs[0].status()).toMatchObject({
    state: "pending",
    warning: expect.stringContaining("Unable to contact"),
  });
  const ends = Promise.all(jobs.map((job) => job.wait()));
  await until(() => calls("squeue").length >= 4);
  become("TIMEOUT");
  rmSync(join(here, "down"));
  expect(new Set((await ends).map(({ state }) => state))).toEqual(new Set(["timeout"]));
  expect(calls("squeue").length).toBeLessThan(8);

  rmSync(queue);
  expect((await attach("slurm:57", { env: me.env }).status()).state).toBe("timeout");
});

test("a job whose answer was lost is found, and not sent again", async () => {
  const { options, calls, put, take } = slurm();
  put("sbatch", `${take}; echo "Socket timed out on send/recv operation" >&2; exit 1`);
  expect((await submit(["true"], options)).id).toBe("slurm:1");
  expect(calls("sbatch")).toHaveLength(1);
});

test("if it cannot be looked for yet, a later status finds it", async () => {
  const { options, calls, put, take, here, me } = slurm();
  put("sbatch", `${take}; touch "$HERE/down"; echo "Socket timed out" >&2; exit 1`);
  const error = await submit(["true"], options).catch((thrown) => thrown);
  const [, id] = /allot status (\S+) looks for it/.exec(error.hint);
  rmSync(join(here, "down"));
  expect(await attach(id, { env: me.env }).status()).toMatchObject({ id: "slurm:1", state: "pending" });
  expect(calls("sbatch")).toHaveLength(1);
});

test("a submission that never arrived is not made later, when its user may have made another", async () => {
  const jobs = await Promise.all(
    [{ retries: 1 }, { each: ["a", "b"], workers: 2 }].map(async (more) => {
      const { options, calls, put, me } = slurm();
      put("sbatch", 'echo "Socket timed out" >&2; exit 1');
      const error = await submit(["echo"], { ...options, ...more }).catch((thrown) => thrown);
      const [, id] = /allot status (\S+) looks for it/.exec(error.hint);
      const status = () => attach(id, { env: me.env }).status();
      await status();
      return { status, calls };
    }),
  );
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000, shouldAdvanceTime: true });
  onTestFinished(() => void vi.useRealTimers());
  for (const { status, calls } of jobs) {
    await status();
    const end = await status();
    expect(calls("sbatch")).toHaveLength(1);
    expect((end.items?.[0] ?? end).reason).toMatch(/no answer, and the scheduler does not have it$/);
  }
});

test("a sweep is split at the site's limit, and what is refused can be sent later", async () => {
  const { options, calls, put, take, become, me } = slurm();
  put(
    "sbatch",
    `[ "$(grep -c ^sbatch "$HERE/calls")" = 3 ] && { echo QOSMaxSubmitJobPerUserLimit >&2; exit 1; }; ${take}; echo $id`,
  );
  const each = [..."abcdefgh"];
  const error = await submit(["echo"], { ...options, each, maxRunning: 1 }).catch((thrown) => thrown);
  expect(calls("sbatch").map((call) => call.match(/--(array|dependency)=\S+/g).join(" "))).toEqual([
    "--array=1-3%1",
    "--array=1-3%1 --dependency=afterany:1",
    "--array=1-2%1 --dependency=afterany:2",
  ]);
  expect(error.message).toContain("QOSMaxSubmitJobPerUserLimit");
  expect(error.hint).toContain("6 items of 8 went out as slurm:1");
  become("COMPLETED");
  const rest = await attach("1", { env: me.env }).retryFailed();
  expect((await rest.status()).items.map(({ command }) => command[1])).toEqual(["g", "h"]);
});

test("the output that is promised stays clear of an older job's file, but not of the job's own", async () => {
  const { options, me } = slurm();
  me.write("allot-1.out", "older");
  const [first, second] = [await submit(["true"], options), await submit(["true"], options)];
  expect((await first.status()).output).toMatch(/allot-1\.\w{6}\.out$/);
  me.write("allot-2.out", "just started");
  expect((await second.status()).output).toBe(join(me.cwd, "allot-2.out"));
});

test("another job that has been given the id is not taken for this one", async () => {
  const { options, queue } = slurm();
  const job = await submit(["true"], options);
  writeFileSync(queue, "1|N/A|RUNNING|0|0:01|None|/home/x/other.sh\n");
  expect((await job.status()).state).toBe("lost");
});

test("a missing client is named, and --dry-run is what is sent", async () => {
  const { me, calls } = slurm();
  const args = [
    "submit",
    "--to",
    "slurm",
    "--nodes",
    "2",
    "--gpus-per-node",
    "4",
    "--framework",
    "torch",
    "python",
    "a b.py",
  ];
  const {
    calls: [rehearsed],
    output,
  } = await me.json(["submit", "--dry-run", ...args.slice(1)]);
  expect(me.records()).toEqual([]);
  expect(output).toMatch(/--ntasks=8 [\s\S]* run --framework torch -- python 'a b.py'\n$/);
  await me.run(args);
  const [tag] = me.records();
  const same = (text) => text.replace(/\/jobs\/\w+/g, `/jobs/${tag}`).replace(/\/\w{12}-0/g, `/${tag}-0`);
  expect(calls("sbatch")).toEqual([same(`sbatch ${rehearsed.args.join(" ")}`)]);
  expect(readFileSync(same(rehearsed.script.path), "utf8")).toBe(same(rehearsed.script.text));

  expect(await me.run(["submit", "--to", "lsf", "true"])).toMatchObject({
    status: 1,
    stderr: expect.stringContaining("bsub is not on PATH"),
  });
  expect(me.records()).toEqual([tag]);
});
