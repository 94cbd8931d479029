import { execFileSync } from "node:child_process";
import { dirname } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { expectEnds, frozen, plant, RELEASES } from "../released/support.js";
import { user } from "../submit/support.js";
import { clusterEnv } from "./support.js";

describe.each(RELEASES)("queued by %s", (release) => {
  const fixtures = frozen(release, "queued").filter((each) => !JSON.stringify(each).includes("@EXE_DIR@"));
  test.each(fixtures)("$title runs on a real Slurm after an upgrade", async (fixture) => {
    const me = user(clusterEnv("slurm"));
    const client = (name, ...args) => execFileSync(name, args, { env: me.env, encoding: "utf8" }).trim();
    const places = {
      CLIENTS: dirname(client("sh", "-c", "command -v sbatch")),
      SLURM_CONF: me.env.SLURM_CONF,
    };
    // The job is held, so its record can be laid out again with the id that Slurm gives it.
    const id = client("sbatch", ...plant(me, fixture, { ...places, ID: "0" }).sbatch);
    onTestFinished(() => void client("scancel", "--quiet", id));
    const { pending, ends } = plant(me, fixture, { ...places, ID: id });
    expect(await me.json(["status", `slurm:${id}`])).toMatchObject(pending);

    client("scontrol", "release", id);
    await me.run(["wait", `slurm:${id}`]);
    expectEnds(await me.json(["status", `slurm:${id}`]), ends);
  });
});
