import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { user } from "../submit/support.js";
import { scratch } from "../support/allot.js";
import { expectAnswers, forgetfulSlurm, frozen, plant, RELEASES } from "./support.js";
import { gpuBox } from "./surface.mjs";

describe.each(RELEASES)("the job records of %s", (release) => {
  const records = frozen(release, "records");
  const titles = (jobs) => jobs.map(({ title }) => title);

  function open(title?) {
    const [slurm, box] = [forgetfulSlurm(), gpuBox(scratch())];
    const me = user({ PATH: slurm.env.PATH });
    const { jobs } = plant(me, records, { ...slurm.places, MACHINE: box.ALLOT_SYSROOT });
    return { me, box, jobs, job: jobs.find((job) => job.title === title) };
  }

  test("all are listed", async () => {
    const { me, jobs } = open();
    const brief = ({ id, state, warning }) => `${id} ${state} ${warning}`;
    const then = jobs.map(({ answers }) => answers.find(({ args }) => args[0] === "status").json);
    expect((await me.json(["status", "--all"])).map(brief).sort()).toEqual(then.map(brief).sort());
  });

  test("their figures are lower bounds", async () => {
    const measured = (await open().me.json(["status", "--all"])).filter(({ used }) => used.memoryBytes);
    expect(measured).not.toEqual([]);
    expect(measured.filter(({ used }) => !used.lowerBound)).toEqual([]);
  });

  test.each(titles(records.jobs))("%s has the same wait, status and logs", async (title) => {
    const { me, job } = open(title);
    await expectAnswers(me, job.answers);
  });

  test.each(titles(records.jobs.filter((job) => job.retried)))("%s runs again as it was", async (title) => {
    const { me, box, job } = open(title);
    me.write("fixed", "");
    const id = await me.submit(["--retry-failed", job.id], job.onBox ? box : {});
    const [status] = [await me.json(["wait", id])].flat();
    // Tasks write in any order.
    const items = (status.items ?? [status]).map((item, at) => {
      // That release numbered a retry's items from 1 again, which was a wrong result.
      const text = readFileSync(item.output, "utf8").replace(
        `item=${item.id.split("_")[1]}`,
        `item=${at + 1}`,
      );
      return { ...item, lines: text.split("\n").sort() };
    });
    expect(items).toMatchObject(job.retried);
    if (status.items) expect(items.map(({ id }) => id.split("_")[1])).toEqual(["2", "3"]);
  });
});
