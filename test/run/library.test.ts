import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { lease, run } from "../../src/index.js";
import { alive, scratch, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

test("run() supervises a child, and leaves this process's variables alone", async () => {
  const before = { ...process.env };
  const file = `${scratch()}/out`;
  const script = `echo $PPID $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES >${file}; exit 3`;
  expect(await run(["sh", "-c", script], { cpus: 5, gpus: 1, env: machine({ gpus: 2 }) })).toEqual({
    exitCode: 3,
    failedRank: 0,
  });
  expect(readFileSync(file, "utf8")).toMatch(new RegExp(`^${process.pid} 5 GPU-[^,]*$`));
  expect({ ...process.env }).toEqual(before);
});

test("a request, or a function that gives one, narrows the job", async () => {
  const outputDir = scratch();
  await run(["sh", "-c", "echo $ALLOT_CPUS"], {
    request: () => ({ tasks: 2, cpusPerTask: 3 }),
    outputDir,
    env: machine(),
  });
  expect(readFileSync(`${outputDir}/rank-1.log`, "utf8")).toBe("3\n");
});

test.each([1, 2])("an abort ends %i task(s), and rejects with its reason", async (tasks) => {
  const file = `${scratch()}/pid`;
  const controller = new AbortController();
  const script = `trap '' TERM; echo $$ >${file}.$$; mv ${file}.$$ ${file}; exec sleep 600`;
  const running = run(["sh", "-c", script], {
    tasks,
    graceSeconds: 0.1,
    signal: controller.signal,
    env: machine(),
  });
  await until(() => existsSync(file));
  controller.abort(new Error("enough"));
  await expect(running).rejects.toThrow("enough");
  expect(alive(Number(readFileSync(file, "utf8")))).toBe(false);
});

test.each([
  ["python train.py", {}, "usage"],
  [["no-such-program"], {}, "command-not-found"],
  [["true"], { grace: 1 }, "usage"],
  [["true"], { tasks: 65 }, "does-not-fit"],
])("run(%j, %j) rejects with the code %s", async (command, options, code) => {
  await expect(run(command, { ...options, env: machine() })).rejects.toMatchObject({
    name: "AllotError",
    code,
  });
});

test.each([1, 2])(
  "an abort of %i task(s) ends a grandchild, and one that has left its parent and group",
  async (tasks) => {
    const dir = scratch();
    const controller = new AbortController();
    const script = `cd ${dir}; sleep 600 & echo $! >>pids; (setsid sleep 600 & echo $! >>pids); touch ready.$ALLOT_RANK; wait`;
    const running = run(["sh", "-c", script], { tasks, signal: controller.signal, env: machine() });
    await until(() => existsSync(`${dir}/ready.0`) && existsSync(`${dir}/ready.${tasks - 1}`));
    controller.abort(new Error("enough"));
    await expect(running).rejects.toThrow("enough");
    expect(readFileSync(`${dir}/pids`, "utf8").trim().split("\n").map(alive)).toEqual(
      Array(tasks * 2).fill(false),
    );
  },
);

test.each([1, 2])(
  "%i task(s) get one TERM, and a grace without end, though their shell dies at once",
  async (tasks) => {
    const dir = scratch();
    const controller = new AbortController();
    const saves = `process.on("SIGTERM", () => { fs.appendFileSync("log", "term\\n"); setTimeout(() => { fs.appendFileSync("log", "saved\\n"); process.exit(); }, 400); });
    fs.writeFileSync("ready." + process.env.ALLOT_RANK, ""); setInterval(() => {}, 1000);`;
    const command = ["sh", "-c", `cd ${dir}; "$0" -e "$1"; true`, process.execPath, saves];
    const running = run(command, {
      tasks,
      graceSeconds: Infinity,
      signal: controller.signal,
      env: machine(),
    });
    await until(() => existsSync(`${dir}/ready.0`) && existsSync(`${dir}/ready.${tasks - 1}`));
    controller.abort(new Error("enough"));
    await expect(running).rejects.toThrow("enough");
    expect(readFileSync(`${dir}/log`, "utf8").trim().split("\n").sort()).toEqual([
      ...Array(tasks).fill("saved"),
      ...Array(tasks).fill("term"),
    ]);
  },
);

test("lease() refuses an option that it does not have, as plan() does", async () => {
  await expect(lease({ gpu: 4, env: machine({ gpus: 8 }) })).rejects.toMatchObject({
    code: "usage",
    hint: "did you mean gpus?",
  });
});
