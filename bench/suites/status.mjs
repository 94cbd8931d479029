// A bare `allot status` must not slow down as old records pile up.
import { cpSync, mkdirSync, readFileSync, realpathSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ALLOT, ENV, race, run, scratch } from "../measure.mjs";
import { atMost } from "../peers.mjs";

export default function status() {
  const model = realRecord();
  const [few, many] = [50, 5000].map((records) => {
    return ["env", `XDG_STATE_HOME=${withCopies(model, records)}`, ALLOT, "status"];
  });
  const start = performance.now();
  const { stderr } = run(many);
  const first = performance.now() - start;
  if (!stderr.includes("4980 older jobs")) throw new Error(`the records were not all seen: ${stderr}`);
  const times = race({ few, many }, 21);
  return [
    atMost("status with 5,000 old records, over 50", times.many, times.few, 2),
    { work: "the first call, which reads them all", measured: `${first.toFixed(0)} ms`, holds: null },
  ];
}

function realRecord() {
  const root = scratch();
  const env = { ...ENV, XDG_STATE_HOME: root, ALLOT_LEASE_DIR: join(root, "leases") };
  run([ALLOT, "submit", "--to", "local", "--wait", "--", "true"], { env, cwd: root });
  return realpathSync(join(root, "allot/ids/local-1"));
}

/** A state directory with copies of one record, a minute apart. */
function withCopies(model, copies) {
  const root = scratch();
  const record = JSON.parse(readFileSync(join(model, "record.json"), "utf8"));
  mkdirSync(join(root, "allot/ids"), { recursive: true });
  for (let id = 1; id <= copies; id++) {
    // Real tags are in no order of time.
    const tag = Math.random().toString(36).slice(2, 8).padEnd(6, "0") + `${id}`.padStart(6, "0");
    const directory = join(root, "allot/jobs", tag);
    const submittedAt = record.submittedAt - (copies - id) * 60_000;
    mkdirSync(join(directory, "notes"), { recursive: true });
    for (const name of ["spec.json", "traces.jsonl", "dispatcher.json"])
      cpSync(join(model, name), join(directory, name));
    writeFileSync(join(directory, "record.json"), JSON.stringify({ ...record, tag, submittedAt }));
    writeFileSync(
      join(directory, "notes/sent.json"),
      JSON.stringify({ at: submittedAt, sent: { part: 0, id: `${id}` } }),
    );
    symlinkSync(`../jobs/${tag}`, join(root, `allot/ids/local-${id}`));
  }
  return root;
}
