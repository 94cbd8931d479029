// The steps of a frozen job, taken one by one in this process, so that any of them can be left out.

import { spawnSync } from "node:child_process";
import { mkdirSync, readdirSync, readFileSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { writeRecord } from "../../src/submit/backends/write-record.js";
import { collectEnded, enterCopy, leaveCopy } from "../../src/submit/freeze/working-copy.js";
import { prepare } from "../../src/submit/prepare.js";
import { specOf } from "../../src/submit/spec.js";
import { sweepOf } from "../../src/submit/sweep/read.js";
import { BASE_PATH, scratch } from "../support/allot.js";
import { commitTree, sh } from "./freeze-support.js";

/** A user with a git tree of these files; with `null`, an empty directory. */
export function project(files: Record<string, string> | null = { "run.sh": "echo one\n" }) {
  const home = realpathSync(scratch());
  const root = join(home, "work/tree");
  mkdirSync(root, { recursive: true });
  const commit = files && commitTree(root, files);
  const env = { HOME: home, PATH: BASE_PATH, ALLOT_LEASE_DIR: join(home, "leases") };
  const state = join(home, ".local/state/allot");
  const prepared = async ({ items = 0, ...more } = {}) => {
    const sweep = items ? sweepOf(Array.from({ length: items }, (_, at) => `${at}`)) : undefined;
    const input = { to: "local", requests: [{ fields: {} }], freeze: true, cwd: root, env, sweep, ...more };
    return prepare(await specOf(sweep ? ["echo", "{}"] : ["true"], input));
  };
  return {
    home,
    root,
    commit,
    env,
    state,
    prepared,
    frozen: async (options?) => jobOf(writeRecord(await prepared(options), [])),
    sh: (line) => sh(root, line),
    read: (name) => readFileSync(join(root, name), "utf8"),
    names: (directory = "") => readdirSync(join(root, directory)).sort(),
    copies: () => readdirSync(join(root, ".git/allot-frozen")).filter((name) => name !== "results"),
  };
}

function jobOf(submission) {
  const { record, spool } = submission;
  const errors = join(spool, "errors");
  const placeOf = (item) => ({ record, spool, id: "7", item });
  /** Runs a line of shell as an item, and leaves its copy as a kill would. */
  const start = (line, item = 0, variables = {}) => {
    const given = { words: ["sh", "-ec", line], env: { PATH: BASE_PATH, ...variables } };
    const { cwd, words, env } = enterCopy(placeOf(item), given, errors);
    const { status, stdout, stderr } = spawnSync(words[0], words.slice(1), { cwd, env, encoding: "utf8" });
    expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
    return stdout;
  };
  const end = (item = 0) => leaveCopy(placeOf(item));
  return {
    submission,
    record,
    start,
    end,
    run(line, item = 0, variables = {}) {
      const output = start(line, item, variables);
      expect(end(item)).toBeUndefined();
      return output;
    },
    said: () => readFileSync(errors, "utf8"),
    /** As a later status, which finds these items ended. */
    seenEnded(...items) {
      for (const item of submission.items.filter(({ number }) => items.includes(number)))
        submission.settle(item, { state: "lost", certainty: "sure" });
      collectEnded(submission);
    },
  };
}
