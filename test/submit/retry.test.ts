import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, onTestFinished, test } from "vitest";
import { submitCommand } from "../../src/cli/commands/submit.js";
import { parseCall } from "../../src/cli/parse.js";
import { specOfCall } from "../../src/cli/submit-call.js";
import { submit } from "../../src/index.js";
import { backendFor } from "../../src/submit/backends/table.js";
import { prepare } from "../../src/submit/prepare.js";
import { addNote } from "../../src/submit/record/journal/notes.js";
import { ROOT } from "../support/allot.js";
import { standIns, user } from "./support.js";

/** Each key is one question, and its flags are the ways to answer it. A retry's answer replaces the old one. */
const ANSWERS = {
  nodes: ["--nodes 1", "--nodes 2"],
  tasks: ["--tasks 2", "--tasks 4", "--tasks-per-node 2", "--tasks gpu"],
  cpus: ["--cpus 8", "--cpus-per-task 2", "--cpus-per-node 8"],
  gpus: ["--gpus 1", "--gpus 4", "--gpus-per-node 2"],
  model: ["--gpu-type a100"],
  memory: ["--memory 2G", "--memory-per-cpu 1G"],
  time: ["--time 1h", "--time 2h"],
  extra: ["--extra slurm:mail-type=END", "--extra slurm:mail-type=FAIL"],
  framework: ["--framework torch", "--framework jax", "--framework mpi"],
  threads: ["--threads language", "--threads 1x1"],
  bind: ["--bind"],
  output: ["--output a-{id}.txt", "--output logs/"],
  variable: ["--env A=1", "--env A=2"],
  clean: ["--clean-env"],
};
const answers = (rarity) =>
  fc.record(
    Object.fromEntries(
      Object.entries(ANSWERS).map(([key, flags]) => [
        key,
        fc.oneof({ arbitrary: fc.constant(undefined), weight: rarity }, fc.constantFrom(...flags)),
      ]),
    ),
  );
const flagsOf = (...layers) =>
  Object.keys(ANSWERS).flatMap((key) => layers.findLast((layer) => layer[key])?.[key].split(" ") ?? []);

test("a retry with changes equals a fresh submission with those changes", async () => {
  const clients = standIns({ sbatch: 'grep -c ^sbatch "$HERE/calls"', scontrol: "true" });
  const me = user(clients.env);
  me.write("request.toml", 'nodes = 2\ngpus_per_node = 2\nqos = "low"\n');
  me.write("site.toml", '[defaults]\ntime = "5m"\ncpus_per_task = 4\n');
  me.write("items", "a\nb\n");
  const prepared = async (words) =>
    prepare(await specOfCall(parseCall("submit", submitCommand, words, me.env)));
  const essence = ({
    record: { tag, submittedAt, retryOf, ...record },
    inherited: { PATH, ...inherited },
  }) => ({
    record,
    inherited,
  });
  const files = fc.subarray(
    [
      ["--file", "request.toml"],
      ["--profile", "site.toml"],
      ["--each", "items"],
    ].map(([flag, name]) => [flag, join(me.cwd, name)]),
  );
  // In a repository each submission also asks git for its commit, which costs more than all the rest.
  const places = fc.oneof({ arbitrary: fc.constant(me.cwd), weight: 11 }, fc.constant(ROOT));
  onTestFinished(() => process.chdir(ROOT));
  let compared = 0;
  await fc.assert(
    fc.asyncProperty(answers(2), answers(4), files, places, async (first, changes, own, place) => {
      process.chdir(place);
      const line = (...layers) => ["--to", "slurm", ...own.flat(), ...flagsOf(...layers), "solve"];
      const [old, fresh] = await Promise.all(
        [line(first), line(first, changes)].map((words) => prepared(words).catch(() => undefined)),
      );
      fc.pre(old !== undefined && fresh !== undefined);
      const submission = await backendFor("slurm").send(old);
      addNote(submission.directory, {
        ended: submission.items.map(({ number }) => [number, { state: "failed" }]),
      });
      const retried = await prepared(["--retry-failed", submission.idOf(), ...flagsOf(changes)]);
      expect(essence(retried)).toEqual(essence(fresh));
      compared++;
    }),
    { numRuns: 120 },
  );
  expect(compared).toBe(120);
});

test("the spec is what was asked, and the record what was made of it", async () => {
  const me = user(standIns({ sbatch: "echo 1" }).env);
  await submit(["solve"], {
    to: "slurm",
    request: { gpus: 2 },
    framework: "torch",
    env: me.env,
    cwd: me.cwd,
  });
  const read = (name) => JSON.parse(readFileSync(join(me.record("slurm:1"), name), "utf8"));
  expect(read("spec.json")).toMatchObject({
    requests: [{ fields: { gpus: 2 } }],
    run: { framework: "torch" },
    directory: me.cwd,
  });
  expect(read("spec.json").requests[0].fields.tasksPerNode).toBe(undefined);
  expect(read("record.json").requests[0].tasksPerNode).toBe(2);
});

test.each([
  ["chdir", /differ in their directory/],
  ["output", /differ in their output/],
  ["clusters", /different places: a, b/],
])("items whose own --%s differ are refused, not run as the first", async (option, words) => {
  const clients = standIns({ sbatch: "echo 1", scontrol: "true" });
  const me = user(clients.env);
  const request = (name) => ({ extraArgs: { slurm: { [option]: name } } });
  await expect(
    submit(["solve"], { to: "slurm", each: ["a", "b"], request, env: me.env, cwd: me.cwd }),
  ).rejects.toThrow(words);
  expect(clients.calls("sbatch")).toEqual([]);
});
