// What every backend must do alike: this machine's queue, a batch scheduler, and pods.
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { attach, submit } from "../../src/index.js";
import { backendFor } from "../../src/submit/backends/table.js";
import { prepare } from "../../src/submit/prepare.js";
import { specOf } from "../../src/submit/spec.js";
import { standIns, untilFile, user } from "../submit/support.js";
import { BASE_PATH, until } from "../support/allot.js";
import { IN_OWN_DIRECTORY, podUser } from "./pods.js";
import { clusterEnv } from "./support.js";

async function textOf(job) {
  let text = "";
  for await (const chunk of job.logs()) text += Buffer.from(chunk);
  return text;
}

describe.each([
  ["local", undefined],
  ["slurm", "sbatch"],
  ["kubernetes", "kubectl"],
])("the backend of %s", (to, client) => {
  async function setUp() {
    const me =
      to === "kubernetes"
        ? await podUser(IN_OWN_DIRECTORY)
        : user(to === "local" ? { PATH: BASE_PATH } : clusterEnv(to));
    return { me, options: { to, request: { memory: "200M" }, env: me.env, cwd: me.cwd } };
  }

  test("runs a command with its arguments, variables and run options, and a later process sees its end", async () => {
    const { me, options } = await setUp();
    const command = ["sh", "-c", 'echo "$0 $A $ALLOT_CPUS ${OMP_NUM_THREADS-unset}"; exit 3', "a 'b"];
    const job = await submit(command, { ...options, variables: { A: "x y" }, threads: "off" });
    expect(await job.wait()).toMatchObject({ state: "failed", exitCode: 3, command });
    const later = attach(job.id, { env: me.env });
    const { state, output } = await later.status();
    expect(state).toBe("failed");
    expect(await textOf(later)).toMatch(/^a 'b x y \d+ unset\n$/);
    expect(readFileSync(output, "utf8")).toBe(await textOf(later));
  });

  test("holds a job until another has completed, and cancels one that waits for a cancelled job", async () => {
    const { me, options } = await setUp();
    const [good, bad] = [await submit(untilFile("go"), options), await submit(untilFile("never"), options)];
    const [after, doomed] = [
      await submit(["ls", "go"], { ...options, after: good.id }),
      await submit(["touch", "ran"], { ...options, after: bad.id }),
    ];
    expect(await after.status()).toMatchObject({ state: "pending", reason: `waiting for ${good.id}` });
    await until(async () => (await bad.status()).state === "running", undefined, 120);
    await bad.cancel();
    me.write("go", "");
    const ends = await Promise.all([good, bad, after, doomed].map((job) => job.wait()));
    expect(ends.map(({ state }) => state)).toEqual(["completed", "cancelled", "completed", "cancelled"]);
    expect(me.has("ran")).toBe(false);
  });

  test("runs a sweep's items, and again those that failed", async () => {
    const { me, options } = await setUp();
    const sweep = await submit(["sh", "-c", 'echo "$ALLOT_ITEM $0"; test -e "$0" -o "$0" = a'], {
      ...options,
      each: ["a", "b c", "d"],
    });
    expect((await sweep.wait()).items.map(({ state }) => state)).toEqual(["completed", "failed", "failed"]);
    expect(await textOf(attach(`${sweep.id}_2`, { env: me.env }))).toBe("2 b c\n");
    me.write("b c", "");
    const { items } = await (await sweep.retryFailed()).wait();
    expect(items.map(({ command, state }) => `${command.at(-1)} ${state}`)).toEqual([
      "b c completed",
      "d failed",
    ]);
  });

  test("sends just what a dry run shows, which writes nothing", async () => {
    const { me, options } = await setUp();
    // Stands in front of the client, or here of the set-up lines' shell, and keeps what that is given.
    const program = client ?? "bash";
    const spy = standIns({
      [program]: `PATH=\${PATH#*:}
        case "$*" in *--parsable* | *" create "* | *allot_words*) ;; *) exec ${program} "$@" ;; esac
        printf '%s\\0' "$@" >"$HERE/args"; tee "$HERE/input" | ${program} "$@"`,
    });
    me.write("site.toml", client ? "" : 'setup = ["true"]\n');
    const env = { ...me.env, PATH: `${spy.here}:${me.env.PATH}` };
    const requests = [{ fields: { ...options.request, cpus: 1 } }];
    const prepared = await prepare(
      await specOf(["echo", "a b"], {
        to,
        requests,
        env,
        cwd: me.cwd,
        profile: "site.toml",
        threads: "language",
      }),
    );
    const [call, ...more] = backendFor(to).calls(prepared);
    expect([more, existsSync(me.state)]).toEqual([[], false]);

    const submission = await backendFor(to).send(prepared);
    expect((await attach(submission.idOf(), { env }).wait()).state).toBe("completed");
    const sent = readFileSync(join(spy.here, "args"), "utf8").split("\0").slice(0, -1);
    expect([program, ...sent.map((word) => word.replace(/^\/.*\/allot\.cjs$/, "allot"))]).toEqual([
      call.command,
      ...call.args,
    ]);
    expect(readFileSync(join(spy.here, "input"), "utf8")).toBe(call.input ?? "");
    if (call.script) expect(readFileSync(call.script.path, "utf8")).toBe(call.script.text);
  });
});
