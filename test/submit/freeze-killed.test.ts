// A kill is played by a file system that takes no more changes, from some call on.

import { afterAll, expect, test, vi } from "vitest";
import { project } from "./freeze-steps.js";

const life = vi.hoisted(() => ({ changesLeft: Infinity }));

vi.mock("node:fs", async (original) => {
  const fs = await original<typeof import("node:fs")>();
  const changes = /^(appendFile|chmod|copyFile|cp|link|mkdir|rename|rmdir|rm|symlink|utimes|writeFile)Sync$/;
  const mortal =
    (call) =>
    (...args) => {
      if (life.changesLeft-- <= 0) throw new Error("killed");
      return call(...args);
    };
  return Object.fromEntries(
    Object.entries(fs).map(([name, value]) => [name, changes.test(name) ? mortal(value) : value]),
  );
});
afterAll(() => vi.doUnmock("node:fs"));

/** Whether it was cut short. */
function killedAfter(changes: number, step: () => unknown): boolean {
  life.changesLeft = changes;
  try {
    step();
  } catch (error) {
    if (life.changesLeft >= 0) throw error;
  }
  const wasKilled = life.changesLeft < 0;
  life.changesLeft = Infinity;
  return wasKilled;
}

test("wherever the move of its results is killed, the next attempt finds them all", async () => {
  const me = project({ "log.csv": "0\n" });
  const job = await me.frozen();
  job.run("echo 0 >step; mkdir ckpt; echo 0 >ckpt/w");
  let attempt = 0;
  const next = (): void => {
    attempt++;
    const found =
      job.start(`cat step ckpt/w; tail -n1 log.csv; echo ${attempt} | tee -a log.csv >next; mv next step
      mv ckpt old-${attempt}; mkdir ckpt; cp step ckpt/w; ln -s "$PWD/step" ckpt/link`);
    expect(found, `attempt ${attempt}`).toBe(`${attempt - 1}\n`.repeat(3));
  };
  do next();
  while (killedAfter(attempt - 1, job.end));
  const numbers = Array.from({ length: attempt }, (_, at) => `${at}\n`).join("");
  expect(attempt).toBeGreaterThan(15);
  expect(me.sh("cat old-*/w | sort -n")).toBe(numbers);
  expect(me.sh("cat log.csv ckpt/link")).toBe(`${numbers}${attempt}\n${attempt}\n`);
});

test("wherever the making of a copy is killed, nothing of it is taken for a result", async () => {
  const me = project({ "a.txt": "a\n", "src/b.txt": "b\n" });
  const job = await me.frozen();
  me.sh("rm -r a.txt src; mkdir .git/allot-frozen");
  let changes = 0;
  while (killedAfter(changes, () => expect(job.start("cat a.txt src/b.txt")).toBe("a\nb\n"))) {
    job.seenEnded(0);
    expect([me.names(), me.copies()]).toEqual([[".git"], []]);
    changes++;
  }
  expect(changes).toBeGreaterThan(10);
});
