// The protocol itself. python/tests use all of it, as a client does.
import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { untilFile, user } from "../submit/support.js";
import { ALLOT, until } from "../support/allot.js";

const parsed = (text) =>
  text
    .split("\n")
    .slice(0, -1)
    .map((line) => JSON.parse(line));

test("a wrong call gets a code, a message and a hint, and the next is still answered", async () => {
  const submit = (options, command: unknown = ["true"]) => ({ call: "submit", command, options });
  const wrong = [
    [submit({ max_runing: 2 }), "usage", 'no option "max_runing"', "did you mean max_running?"],
    [submit({ gpus: -1 }), "bad-input", "gpus cannot be -1", "write a whole number, 0 or more"],
    [submit({ clean_env: "no" }), "usage", 'clean_env cannot be "no"', "write true or false"],
    [submit({ variables: ["A=1"] }), "usage", "cannot be a list", "write names with their values"],
    [submit({ clean_env: true, cleanEnv: false }), "usage", "given twice", "keep one"],
    [submit({ each: [1, 2], request: [{}] }), "usage", "not one for each item", "give one request for all"],
    [submit({}, "true"), "usage", "not a list of words", 'write ["python", "train.py"]'],
    [{ call: "lease", options: { wait: 0 } }, "usage", "wait cannot be 0", "write true or false"],
    [{ call: "status", id: "local:9" }, "not-found", "no record of a job local:9", expect.any(String)],
    [{ call: "status", ids: "local:9" }, "usage", 'no option "ids"', "did you mean id?"],
    [{ call: "tidy", files: "data" }, "usage", "not made for allot", "begin its name with .allot-"],
    [{ call: "toString" }, "usage", 'no call "toString"', expect.stringContaining("submit")],
  ];
  const me = user({ ALLOT_SCHEDULER: "local" });
  const lines = ["{", ...wrong.map(([call], tag) => JSON.stringify({ ...call, tag }))];
  const { status, stdout, stderr } = await me.run(["api"], {}, lines.join("\r\n"));
  const [notJson, ...replies] = parsed(stdout).sort((a, b) => (a.tag ?? -1) - (b.tag ?? -1));
  expect([status, stderr, notJson.error.code, me.records()]).toEqual([0, "", "bad-input", []]);
  expect(replies.map(({ error }) => error)).toEqual(
    wrong.map(([, code, words, hint]) => ({ code, message: expect.stringContaining(words), hint })),
  );
});

test("a whole spec is submitted, a wait tells of each item, and the end of the input leaves the job", async () => {
  const me = user();
  const child = spawn(ALLOT, ["api"], { cwd: me.cwd, env: me.env });
  onTestFinished(() => void child.kill("SIGKILL"));
  let text = "";
  child.stdout.on("data", (chunk) => {
    text += chunk;
  });
  const send = (call) => child.stdin.write(`${JSON.stringify(call)}\n`);
  const options = { to: "local", each: ["here", "never"], max_running: 1, time: "1h", output: null };
  const request = [{ time: "2h" }, {}];
  me.write("here", "");
  send({ call: "submit", command: [...untilFile('"$0"'), "{}"], options: { ...options, request } });
  const { id } = (await until(() => parsed(text)[0])).result;

  send({ call: "wait", id, progress: true, tag: "w" });
  const told = () => parsed(text).flatMap(({ event }) => event ?? []);
  await until(() => told().some((item) => item.id === `${id}_2`) && told().some(({ endedAt }) => endedAt));
  child.stdin.end();
  await new Promise((resolve) => child.on("close", resolve));
  const last = new Map(told().map((item) => [item.id, [item.state, item.asked.timeSeconds]]));
  expect(Object.fromEntries(last)).toEqual({
    [`${id}_1`]: ["completed", 7200],
    [`${id}_2`]: ["running", 3600],
  });
  expect(parsed(text).at(-1)).toMatchObject({ tag: "w", error: { message: "the input ended first" } });
  expect((await me.json(["status", id])).state).toBe("running");
});
