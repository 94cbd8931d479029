import { execFileSync } from "node:child_process";
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { BASE_PATH, exec, ROOT, scratch } from "../support/allot.js";
import { stepsOf } from "../support/manual.js";

const work = mkdtempSync(join(tmpdir(), "allot-package-"));
const source = join(work, "source");
const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
const tarball = join(work, `allot-${version}.tgz`);
const MAIN_JOB = "run --tasks 2 --oversubscribe -- printenv ALLOT_RANK";

/** The user's own settings reach npm, but nothing from the npm that runs these tests. */
async function sh(script, cwd, more = {}) {
  const own = Object.entries(process.env).filter(([name]) => !/^(npm_|INIT_CWD|NODE_ENV|VITEST)/.test(name));
  const PATH = BASE_PATH.split(":")
    .filter((dir) => !dir.includes("node_modules"))
    .join(":");
  const { status, stdout, stderr } = await exec("bash", ["--norc", "-ec", script], {
    cwd,
    env: { ...Object.fromEntries(own), PATH, ...more },
  });
  expect(status, `${script}\n${stdout}${stderr}`).toBe(0);
  return stdout;
}
const ranks = (stdout) => stdout.trim().split("\n").sort();

beforeAll(() => {
  // A repository of the files as they are now, committed or not.
  const git = (cwd, ...args) => execFileSync("git", args, { cwd, encoding: "utf8" });
  const files = git(ROOT, "ls-files", "-coz", "--exclude-standard").split("\0");
  for (const file of files.filter((name) => name && existsSync(join(ROOT, name))))
    cpSync(join(ROOT, file), join(source, file));
  git(source, "init", "-q");
  git(source, "add", "-A");
  git(source, "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Test");
  execFileSync("npm", ["pack", "--silent", "--pack-destination", work], { cwd: ROOT });
}, 120_000);
afterAll(() => rmSync(work, { recursive: true, force: true }));

test("the README's commands work in a fresh clone", async () => {
  const [cwd, home] = [scratch(), scratch()];
  const steps = stepsOf("README.md");
  const blocks = steps.filter(({ shown }) => shown === undefined).map(({ command }) => command);
  // CI runs the test suites itself. In their place the clone is made fresh again, as for one who goes straight to installing.
  const script = blocks
    .join("\n")
    .replace(/^npm test$/m, "git clean -dfqx")
    .replaceAll("~/.local", home);
  const env = {
    XDG_STATE_HOME: home,
    PATH: `${home}/bin:${home}/venv/bin:${BASE_PATH.replace(/[^:]*node_modules[^:]*:/g, "")}`,
  };
  execFileSync("python3", ["-m", "venv", `${home}/venv`]);
  const stdout = await sh(`git clone -q ${source} . && {\n${script}\n}`, cwd, env);
  expect(stdout).toMatch(/^1: task 1 has \d+ thread/m);
  expect(stdout).toContain("Limits (* won):");
  expect(stdout).toMatch(/^1 +NVIDIA.* leased/m);

  const [, opening] = /^allot (submit .*)/m.exec(readFileSync(join(ROOT, "README.md"), "utf8"));
  const dryRun = opening.replace(" -- ", " --to slurm --dry-run -- ");
  for (const installed of ["lib/node_modules/allot/dist/allot.cjs", "venv/bin/allot", "bin/allot"])
    expect(await sh(`${home}/${installed} ${dryRun}`, cwd, env)).toContain("--gres=gpu:4");

  const { command, shown } = steps.find((step) => step.command.startsWith("allot check"));
  expect(await sh(`! ${command}`, cwd, env)).toBe(shown);
});

test("the tarball, installed in a project, gives the command, the library, its types and the examples' needs", async () => {
  const cwd = scratch();
  await sh(`echo '{}' >package.json; npm install ${tarball} >&2`, cwd);
  expect(ranks(await sh(`node_modules/.bin/allot ${MAIN_JOB}`, cwd))).toEqual(["0", "1"]);

  const both =
    'import * as esm from "allot"; import { createRequire } from "node:module"; const cjs = createRequire(import.meta.url)("allot");';
  writeFileSync(
    `${cwd}/load.mjs`,
    `${both} console.log(Object.keys(esm).filter((name) => esm[name] === cjs[name]).join(" "));`,
  );
  expect(await sh("node load.mjs", cwd)).toBe(
    "AllotError Resources attach countGpus getCluster getJob getNode lease parseScript plan render run submit\n",
  );

  const typed =
    'import { getJob, type Job, plan } from "allot";\nconst job: Job = getJob();\n// @ts-expect-error\nplan({ tasks: "many" });\nexport const cpus: number = job.cpus;\n';
  for (const name of ["use.mts", "use.cts"]) writeFileSync(join(cwd, name), typed);
  await sh(
    `${ROOT}node_modules/.bin/tsc --noEmit --strict --module nodenext --typeRoots ${ROOT}node_modules/@types --types node use.mts use.cts`,
    cwd,
  );

  cpSync(join(ROOT, "examples"), join(cwd, "examples"), { recursive: true });
  expect(await sh("node examples/worker-pool/pool.mjs", cwd)).toMatch(/^78498 primes/);
  const sweep = /^ {4}(allot submit .*)/m.exec(
    readFileSync(join(ROOT, "examples/sweep/descend.py"), "utf8"),
  )[1];
  const outputs = await sh(`node_modules/.bin/${sweep} >&2; cat allot-*.out`, cwd, {
    XDG_STATE_HOME: cwd,
    ALLOT_SCHEDULER: "local",
  });
  expect(ranks(outputs)).toEqual([
    "lr=0.01 steps=100: x=2.602",
    "lr=0.1 steps=100: x=3.000",
    "lr=0.1 steps=10: x=2.678",
  ]);
});

test("the tarball installs globally", async () => {
  const cwd = scratch();
  expect(
    ranks(await sh(`npm install --global --prefix . ${tarball} >&2; bin/allot ${MAIN_JOB}`, cwd)),
  ).toEqual(["0", "1"]);
});

test("a git URL installs", async () => {
  const script = `echo '{}' >package.json; npm install git+file://${source} >&2; node_modules/.bin/allot ${MAIN_JOB}`;
  expect(ranks(await sh(script, scratch()))).toEqual(["0", "1"]);
});

test("the executable runs through a link, on a PATH with no Node", async () => {
  const cwd = scratch();
  cpSync(join(ROOT, "dist-exe"), join(cwd, "my tools"), { recursive: true });
  mkdirSync(join(cwd, "bin"));
  symlinkSync("../my tools/allot", join(cwd, "bin/allot"));
  symlinkSync("/usr/bin/printenv", join(cwd, "bin/printenv"));
  expect(readdirSync(join(cwd, "bin"))).toEqual(["allot", "printenv"]);
  const script = `PATH=$PWD/bin; allot ${MAIN_JOB}; allot run printenv ALLOT_WORLD_SIZE; allot submit --to local --wait printenv ALLOT_CPUS`;
  expect(ranks(await sh(script, cwd, { XDG_STATE_HOME: cwd }))).toEqual(["0", "1", "1", "1"]);
});

test.each(["publint --strict", "attw"])("%s finds nothing", async (tool) => {
  expect(await sh(`node_modules/.bin/${tool} ${tarball}`, ROOT)).toMatch(/All good|No problems found/);
});
