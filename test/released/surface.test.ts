import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { user } from "../submit/support.js";
import { ALLOT, exec, ROOT, scratch } from "../support/allot.js";
import { frozen, RELEASES } from "./support.js";
import { flags, gpuBox, jsonKeys, types, values } from "./surface.mjs";

const promised = [...new Set<string>(RELEASES.flatMap((release) => frozen(release, "surface")))];

function linesOf(start) {
  const lines = promised.filter((line) => line.startsWith(`${start} `));
  expect(lines).not.toEqual([]);
  return lines;
}

test.each([
  ["command and flag", "flag", () => flags(ALLOT)],
  ["JSON key", "json", () => jsonKeys(ALLOT, scratch())],
  ["function and method", "value", () => values(ROOT)],
  ["type, and each of its keys", "type", () => types(ROOT)],
])("every released %s is still there", async (_, kind, list) => {
  const today = new Set(await list());
  expect(linesOf(kind).filter((line) => !today.has(line))).toEqual([]);
});

test("an ES module can still import every released export", async () => {
  const names = linesOf("value").flatMap((line) => /^value (\w+)\(\)$/.exec(line)?.[1] ?? []);
  const program = `import { ${names} } from ${JSON.stringify(join(ROOT, "dist/index.js"))};`;
  const done = await exec(process.execPath, ["--input-type=module", "-e", program]);
  expect(done).toMatchObject({ status: 0, stderr: "" });
});

// Types do not show this: some functions refuse a key that is not in a list of their own.
test("every released option is still accepted, and a submission has its methods", async () => {
  const allot = createRequire(import.meta.url)(join(ROOT, "dist/index.cjs"));
  const { env, cwd } = user(gpuBox(scratch()));
  const keysOf = (start) => linesOf(`type ${start}`).map((line) => line.split(" ").at(-1));
  const all = (name, place, given = {}) => ({
    ...Object.fromEntries(keysOf(`${name}() argument ${place}`).map((key) => [key, undefined])),
    ...given,
  });

  expect(allot.plan(all("plan", 1, { env, tasks: 2 })).worldSize).toBe(2);
  expect(await allot.run(["true"], all("run", 2, { env }))).toMatchObject({ exitCode: 0 });
  const held = await allot.lease(all("lease", 1, { env, gpus: 1 }));
  await held.release();
  expect(held.gpuIds).toHaveLength(1);
  const request = all("render", 1, { nodes: 2 });
  expect(allot.render(request, all("render", 2, { env, to: "slurm" })).args).toContain("--nodes=2");
  expect(allot.parseScript("#!/bin/sh\n#SBATCH -N 2\n", all("parseScript", 2, { env })).request.nodes).toBe(
    2,
  );
  expect((await allot.getCluster(all("getCluster", 1, { env, to: "local" }))).partitions).toHaveLength(1);

  const job = await allot.submit(["true"], all("submit", 2, { env, cwd, to: "local" }));
  expect(await job.wait()).toMatchObject({ state: "completed" });
  for (const each of [job, allot.attach(job.id, { env })]) {
    expect(keysOf("Submission").filter((key) => each[key] === undefined)).toEqual([]);
  }
});
