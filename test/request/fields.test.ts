import { expect, test } from "vitest";
import { render } from "../../src/index.js";
import { FIELDS } from "../../src/request/fields.js";
import { RENDERERS } from "../../src/schedulers/tables/render.js";
import { SCHEDULERS } from "../../src/units/scheduler.js";

/** For each field: a value, and what it needs beside it. */
const SAMPLES = {
  cpus: [3],
  nodes: [2],
  cpusPerNode: [3, { nodes: 1 }],
  tasks: [3],
  tasksPerNode: [3],
  cpusPerTask: [3],
  gpus: [1],
  gpusPerNode: [1],
  gpuType: ["a100", { gpus: 1 }],
  memory: ["3G"],
  memoryPerCpu: ["3G"],
  time: ["3h"],
  name: ["x"],
  partition: ["x"],
  account: ["x"],
  qos: ["x"],
  constraint: ["x"],
  exclusive: [true],
  requeue: [true],
  signal: ["USR1@1m", { time: "1h" }],
  image: ["x"],
  extraArgs: [{ x: "y" }],
};

function answer(request, to) {
  try {
    const { output, notes } = render(
      { ...(to === "kubernetes" && { image: "base" }), ...request },
      { to, env: {}, command: ["true"] },
    );
    return { output, notes };
  } catch (error) {
    return { refused: error.message };
  }
}

test.each(SCHEDULERS)("%s drops no field in silence", (to) => {
  // It is for allot run, and asks nothing of a scheduler.
  for (const field of FIELDS.filter((each) => each !== "parallelizationMode")) {
    const [value, beside = {}] = SAMPLES[field];
    const [without, given] = [answer(beside, to), answer({ ...beside, [field]: value }, to)];
    // HTCondor restarts an evicted job unasked.
    if (to === "htcondor" && field === "requeue") continue;
    expect(given, field).not.toEqual(without);
    if (RENDERERS[to].fields[field] === "noted") expect(given.notes.join(), field).toContain(`${field} `);
  }
});
