import { rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { standIns, user } from "../submit/support.js";
import { machine } from "../support/machine.js";

const ranks = ["sh", "-c", "echo $RANK of $WORLD_SIZE; exit 1"];

test.each([
  ["4", "of 4"],
  ["1", "0 of 1"],
])("a framework's tasks follow a retry's --gpus %s", async (gpus, seen) => {
  const me = user(machine({ gpus: 8 }));
  await me.run(["submit", "--gpus", "2", "--framework", "torch", "--wait", ...ranks]);
  expect((await me.run(["submit", "--retry-failed", "1", "--gpus", gpus, "--wait"])).stdout).toContain(seen);
});

test("a retry says what its flags push out, and needs no spec", async () => {
  const me = user(machine());
  await me.run(["submit", "--cpus", "4", "--wait", "false"]);
  const retry = ["submit", "--retry-failed", "1", "--tasks", "2", "--dry-run"];
  const withSpec = await me.run(retry);
  expect(withSpec).toMatchObject({
    stdout: "allot run --cpus 2 --tasks 2 --gpus 0 -- false\n",
    stderr: expect.stringContaining("the old request's cpus 4 conflicts with the flags, and is dropped"),
  });
  rmSync(join(me.record("local:1"), "spec.json"));
  expect(await me.run(retry)).toEqual(withSpec);
});

test("--finetune and --bind reach the job, and its retry", async () => {
  const { here } = standIns({ tune: 'echo "$@"; exit 1', taskset: 'echo "pinned to $2"' });
  const env = machine({ gpus: 1 });
  const me = user({ ...env, PATH: `${here}:${env.PATH}` });
  const tune = [
    "--gpus",
    "1",
    "--framework",
    "torchtune",
    "--finetune",
    "lora",
    "tune",
    "run",
    "--config",
    "x",
  ];
  const recipe = "run lora_finetune_single_device --config x_lora_single_device\n";
  expect((await me.run(["submit", "--wait", ...tune])).stdout).toBe(recipe);
  expect((await me.run(["submit", "--wait", "--retry-failed", "1"])).stdout).toBe(recipe);
  expect(await me.run(["submit", "--wait", "--cpus", "2", "--bind", "true"])).toMatchObject({
    stdout: "pinned to 0,1\n",
    stderr: expect.stringContaining("--exclusive keeps them apart"),
  });
});

test("one Latin-1 line changes no other item, and gets a note", async () => {
  const me = user();
  me.write("list", Buffer.from("Jos\xc3\xa9\ncaf\xe9\n", "latin1"));
  expect(await me.run(["submit", "--each", "list", "--dry-run", "echo"])).toMatchObject({
    stdout: expect.stringMatching(/echo 'José'\n.*echo 'café'\n$/),
    stderr: expect.stringContaining("read as Windows-1252"),
  });
});
