import { rmSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test } from "vitest";
import { sendingsOf } from "../../src/submit/backends/attempts/sendings.js";
import { removeRecordDirectory } from "../../src/submit/record/store.js";
import { SubmissionState } from "../../src/submit/record/submission.js";
import { endedRecord } from "./ended-records.js";
import { user } from "./support.js";

/** A follower's view of a sweep, and a way to write its second sending as another process would. */
function following() {
  const me = user();
  const tag = basename(endedRecord(me, "slurm:1", {}, [{}, {}, {}, {}]));
  const sendings = sendingsOf(new SubmissionState(me.state, tag, me.env));
  let id = 1;
  const send = (items) => endedRecord(me, `slurm:${++id}`, {}, Array(items).fill({}), { tag: `${tag}.2` });
  const newest = () => {
    sendings.look();
    return [sendings.newest.number, sendings.newest.items.size];
  };
  return { sendings, send, newest };
}

test("a sending that is refused, and made again with fewer jobs between two looks, is read again", () => {
  const { send, newest } = following();
  const refused = send(4);
  expect(newest()).toEqual([2, 4]);
  removeRecordDirectory(refused);
  send(2);
  expect(newest()).toEqual([2, 2]);
});

test("a sending that goes just as it is found is no damage, but one that has lost its record is", () => {
  const { sendings, send, newest } = following();
  const refused = send(3);
  const exists = sendings.exists.bind(sendings);
  sendings.exists = (tag) => {
    const found = exists(tag);
    if (found) removeRecordDirectory(refused);
    return found;
  };
  expect(newest()).toEqual([1, 4]);

  sendings.exists = exists;
  rmSync(join(send(3), "record.json"));
  expect(newest).toThrow(/damaged/);
});
