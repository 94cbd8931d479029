import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { randomName } from "../../src/system/files.js";

const MINUTE = 60_000;

/**
 * Writes the record of a job that has ended, or with several outcomes of a sweep, as `SCHEDULER:ID`.
 * Gives its directory. Unless `fields` says otherwise, a higher id was submitted later.
 */
export function endedRecord(me, id: string, request, outcomes, fields = {}) {
  const [scheduler, number] = id.split(":");
  const isSweep = outcomes.length > 1;
  const record = {
    version: 1,
    tag: randomName(),
    scheduler,
    submittedAt: Date.now() - 1000 * MINUTE + Number(number) * MINUTE,
    submitter: {},
    command: isSweep ? ["./step", "{}"] : ["./solve"],
    script: null,
    cwd: me.cwd,
    output: null,
    errors: null,
    spool: null,
    kind: isSweep ? "sweep" : "job",
    setup: [],
    variables: {},
    requests: [request],
    parts: [{ request: 0, items: [isSweep ? [1, outcomes.length] : [0, 0]], array: isSweep }],
    after: [],
    site: { variables: {}, clients: null, settings: {} },
    ...fields,
  };
  const ends = outcomes.map(({ seconds = 3600, ...outcome }, at) => {
    const item = isSweep ? at + 1 : 0;
    const times = { seconds, startedAt: record.submittedAt, endedAt: record.submittedAt + seconds * 1000 };
    const output = join(me.cwd, `${number}_${item}.out`);
    return {
      item,
      at: times.endedAt,
      state: "completed",
      exitCode: 0,
      lowerBound: false,
      output,
      ...times,
      ...outcome,
    };
  });
  const directory = join(me.state, "jobs", record.tag);
  for (const path of [join(directory, "notes"), join(me.state, "ids")]) mkdirSync(path, { recursive: true });
  const write = (name, values) =>
    writeFileSync(join(directory, name), values.map((value) => `${JSON.stringify(value)}\n`).join(""));
  write("record.json", [record]);
  write("notes/sent.json", [{ at: record.submittedAt, sent: { part: 0, id: number } }]);
  if (scheduler === "local") write("traces.jsonl", ends);
  else write("notes/ended.json", [{ at: Date.now(), ended: ends.map((end) => [end.item, end]) }]);
  symlinkSync(`../jobs/${record.tag}`, me.record(id));
  return directory;
}
