import { expect, onTestFinished, test } from "vitest";
import { BUSY, box, take, uuid } from "../lease/support.js";
import { ALLOT, alive, allot, until } from "../support/allot.js";
import { inTerminal, PROMPT } from "../support/terminal.js";

const SHELL = [ALLOT, "shell", "--to", "local", "--gpus", "1"];

test("a shell has a terminal, a card and its share, survives Ctrl-C, and leaves nothing behind", async () => {
  const env = box(2);
  const terminal = inTerminal([...SHELL, "--time", "2h"], env);
  await terminal.sees(PROMPT);
  terminal.type(
    'nohup sleep 600 >/dev/null 2>&1 & echo "has $(tty) $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $!."\n',
  );
  const [, card, threads, pid] = await terminal.sees(/has \/dev\/pts\/\d+ (\S+) (\d+) (\d+)\./);
  expect([card, threads]).toEqual([uuid(0), "32"]);
  await expect(take(env, { gpus: 2, wait: false })).rejects.toMatchObject(BUSY);
  terminal.type("sh -c 'echo asleep $((1 + 1)); exec sleep 600'\n");
  await terminal.sees(/asleep 2/);
  terminal.type("\x03");
  await terminal.sees(/asleep 2.*[#$] $/s);
  terminal.type("exit 7\n");
  expect(await terminal.status).toBe(7);
  expect(alive(pid)).toBe(false);
  await take(env, { gpus: 2 });
});

test("leaving frees the card from what has dropped its parent and its variables", async () => {
  const env = box(1);
  const stray = "(env -i setsid sh -c 'echo pid $$.; exec sleep 600' &); read -r _";
  const terminal = inTerminal([...SHELL, "--", "sh", "-c", stray], env);
  const [, pid] = await terminal.sees(/pid (\d+)\./);
  onTestFinished(() => void (alive(pid) && process.kill(Number(pid), "SIGKILL")));
  terminal.type("\n");
  expect(await terminal.status).toBe(0);
  await take(env);
  await until(() => !alive(pid));
});

test("a shell ends at its time limit", async () => {
  expect(await inTerminal([...SHELL, "--time", "1s"], box(1)).status).toBe(124);
});

test("a command ends, and frees its card, when the terminal goes", async () => {
  const env = box(1);
  const terminal = inTerminal([...SHELL, "--", "sh", "-c", "trap '' HUP; echo pid $$.; exec sleep 600"], env);
  const [, pid] = await terminal.sees(/pid (\d+)\./);
  terminal.hangUp();
  await take(env);
  await until(() => !alive(pid));
});

test("Ctrl-C reaches a limited run's command once", async () => {
  const counts = `let n = 0; process.on("SIGINT", () => console.log("int", ++n)).on("SIGTERM", () => process.exit(n));
    console.log("parent", process.ppid + "."); setInterval(() => {}, 1000)`;
  const terminal = inTerminal([ALLOT, "run", "--time", "1h", "node", "-e", counts], box(1));
  const [, parent] = await terminal.sees(/parent (\d+)\./);
  terminal.type("\x03");
  await terminal.sees(/int/);
  // allot passes this on after any second interrupt.
  process.kill(Number(parent), "SIGTERM");
  expect(await terminal.status).toBe(1);
});

test.each([
  [["--to", "local"], "needs a terminal"],
  [["--to", "slurm", "--gpu-memory", "1G"], "slurm chooses"],
  [["--to", "htcondor", "--", "jupyter"], "takes no command"],
  [["--to", "kubernetes"], "no interactive job"],
])("%j is refused", async (flags, why) => {
  expect(await allot(["shell", ...flags])).toMatchObject({
    status: 125,
    stderr: expect.stringContaining(why),
  });
});
