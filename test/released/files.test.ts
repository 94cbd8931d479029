import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { user } from "../submit/support.js";
import { scratch } from "../support/allot.js";
import { expectAnswers, frozen, plant, RELEASES } from "./support.js";
import { gpuBox } from "./surface.mjs";

describe.each(RELEASES)("stored by %s", (release) => {
  test.each([
    ["a snapshot gives the same job and node", "snapshot"],
    ["a profile and request files give the same requests", "settings"],
  ])("%s", async (_, name) => {
    const me = user();
    const { answers, env } = plant(me, frozen(release, name), { SLURM_CONF: "/etc/slurm/slurm.conf" });
    await Promise.all(answers.map((answer) => expectAnswers(me, [answer], env)));
  });

  test("a held lease and a reservation are shown, and their cards are left alone", async () => {
    const me = user(gpuBox(scratch()));
    // The reservation's end is moved ahead, or it would have passed.
    const text = JSON.stringify(frozen(release, "leases"));
    const moved = text.replace(/(until\\":)\d+/, (_, key) => key + (Date.now() + 3_600_000));
    const { shown } = plant(me, JSON.parse(moved));
    const [held, reserved] = shown.leases;
    const pipes = [openSync(join(shown.directory, held.id, "hold"), "r+")];
    const end = () => pipes.splice(0).forEach(closeSync);
    onTestFinished(end);

    const varying = { uid: process.getuid?.(), ageSeconds: expect.any(Number) };
    const leases = [
      { ...held, ...varying },
      { ...reserved, ...varying, timeLeftSeconds: expect.any(Number) },
    ];
    // Not the warnings, which depend on who owns the directory.
    expect(await me.json(["leases"])).toMatchObject({ gpus: shown.gpus, queue: shown.queue, leases });

    const take = (count) =>
      me.run(["run", "--gpus", `${count}`, "--no-wait", "--", "printenv", "CUDA_VISIBLE_DEVICES"]);
    const cards = (...states) =>
      shown.gpus.filter(({ state }) => states.includes(state)).map(({ uuid }) => uuid);
    const free = cards("free");
    expect(await take(free.length + 1)).toMatchObject({ status: 75, stdout: "" });
    expect(await take(free.length)).toMatchObject({ status: 0, stdout: `${free}\n` });
    end();
    // This one waits, since the last run's keeper may still be ending.
    const freed = cards("free", "leased");
    const after = await me.run([
      "run",
      "--gpus",
      `${freed.length}`,
      "--",
      "printenv",
      "CUDA_VISIBLE_DEVICES",
    ]);
    expect(after.stdout.trim().split(",").sort()).toEqual(freed);
  });
});
