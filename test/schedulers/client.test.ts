import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { buildSync } from "esbuild";
import { expect, test } from "vitest";
import { findScheduler } from "../../src/schedulers/find.js";
import { runClient, tryClient } from "../../src/schedulers/kit/client.js";
import { alive, exec, ROOT, scratch, until } from "../support/allot.js";

const sh = (script, options?) =>
  runClient("/bin/sh", ["-c", script], { ...options, unreachable: /socket timed out/i });

test("a client gets its variables and its input", async () => {
  const options = { env: { PATH: process.env.PATH, WORD: "a" }, input: "b" };
  expect(await sh('echo "$WORD"; cat; echo c >&2', options)).toEqual({
    status: 0,
    stdout: "a\nb",
    stderr: "c\n",
  });
  expect((await tryClient("/bin/sh", ["-c", "exit 3"], { input: "x".repeat(1e6) })).status).toBe(3);
});

test("a refusal, silence and a missing client are told apart", async () => {
  await expect(sh("echo invalid partition >&2; exit 1")).rejects.toMatchObject({
    outcome: "refused",
    message: "/bin/sh refused: invalid partition",
  });
  await expect(sh("echo Unable to contact slurm controller >&2; exit 1")).rejects.toMatchObject({
    outcome: "no-answer",
  });
  await expect(sh("echo Socket timed out >&2; exit 1")).rejects.toMatchObject({ outcome: "no-answer" });
  await expect(sh("exec sleep 60", { seconds: 0.05 })).rejects.toMatchObject({
    code: "scheduler",
    outcome: "no-answer",
  });
  await expect(sh("kill -9 $$")).rejects.toMatchObject({ outcome: "no-answer" });
  await expect(runClient("sbatch", [], { env: { PATH: scratch() } })).rejects.toMatchObject({
    code: "command-not-found",
    message: "sbatch is not on PATH",
  });
});

test("HTCondor's denial of a user is a refusal, though it speaks of a failure to connect", async () => {
  const failure = "ERROR: Failed to connect to local queue manager";
  const denial = 'SECMAN:2010:Received "DENIED" from server for user ann@localhost using method FS.';
  const say = (input) => sh("cat >&2; exit 1", { input });
  await expect(say(`${failure}\n${denial}`)).rejects.toMatchObject({ outcome: "refused" });
  await expect(say(failure)).rejects.toMatchObject({ outcome: "no-answer" });
});

test("an abort ends the client", async () => {
  const [cwd, control] = [scratch(), new AbortController()];
  const done = sh("echo $$ >pid; exec sleep 60", { cwd, signal: control.signal });
  const pid = await until(
    () => existsSync(join(cwd, "pid")) && Number(readFileSync(join(cwd, "pid"), "utf8")),
  );
  control.abort(new Error("enough"));
  await expect(done).rejects.toThrow("enough");
  await until(() => !alive(pid));
});

/** A machine with every scheduler's client, and these files. */
function machineWith(...files) {
  const root = scratch();
  for (const file of [
    ...["sbatch", "qsub", "bsub", "flux", "condor_submit", "kubectl"].map((name) => `bin/${name}`),
    ...files,
  ]) {
    mkdirSync(dirname(join(root, file)), { recursive: true });
    writeFileSync(join(root, file), "", { mode: 0o755 });
  }
  return { PATH: join(root, "bin"), HOME: root, ALLOT_SYSROOT: root };
}

test.each([
  ["local", ".kube/config", {}],
  ["local", "other", { SLURM_CONF: "gone", SGE_ROOT: "gone", KUBECONFIG: "gone" }],
  ["local", "etc/slurm/slurm.conf", { PATH: "gone" }],
  ["slurm", "etc/slurm/slurm.conf", {}],
  ["slurm", "own.conf", { SLURM_CONF: "own.conf" }],
  ["flux", "etc/slurm/slurm.conf", { FLUX_URI: "socket" }],
  ["gridengine", "sge/default/common/act_qmaster", { SGE_ROOT: "sge" }],
  ["pbs", "etc/pbs.conf", {}],
  ["lsf", "conf/lsf.conf", { LSF_ENVDIR: "conf" }],
  ["htcondor", "etc/condor/condor_config", {}],
  ["kubernetes", "config", { KUBECONFIG: "config" }],
])("%s is found with %s and %o", (scheduler, file, paths) => {
  const env = machineWith(file);
  for (const [name, path] of Object.entries(paths)) env[name] = join(env.HOME, path);
  expect(findScheduler({ env }).scheduler).toBe(scheduler);
});

test("--to beats the variable, which beats the profile, which beats what is found", () => {
  const [env, profile] = [machineWith("etc/slurm/slurm.conf", "etc/pbs.conf"), { scheduler: "lsf" as const }];
  expect(findScheduler({ env })).toMatchObject({
    scheduler: "slurm",
    notes: [expect.stringMatching(/--to pbs/)],
  });
  expect(findScheduler({ env, profile }).scheduler).toBe("lsf");
  expect(findScheduler({ env: { ...env, ALLOT_SCHEDULER: "flux" }, profile }).scheduler).toBe("flux");
  expect(findScheduler({ env: { ...env, ALLOT_SCHEDULER: "flux" }, profile, to: "local" }).scheduler).toBe(
    "local",
  );
  expect(() => findScheduler({ env: { ALLOT_SCHEDULER: "sge" } })).toThrow(/ALLOT_SCHEDULER/);
});

test("an abort just as a missing client fails to start kills no one else", async () => {
  const cwd = scratch();
  const source = `import { runClient } from ${JSON.stringify(join(ROOT, "src/schedulers/kit/client.ts"))};
    const control = new AbortController();
    runClient("no-such-client", [], { signal: control.signal }).catch(() => console.log("survived"));
    control.abort();`;
  buildSync({
    stdin: { contents: source, resolveDir: cwd },
    bundle: true,
    platform: "node",
    outfile: join(cwd, "call.cjs"),
  });
  // In a group of its own, which is what Node would kill.
  expect(await exec(process.execPath, ["call.cjs"], { cwd, detached: true })).toMatchObject({
    status: 0,
    stdout: "survived\n",
  });
});
