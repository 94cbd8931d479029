import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { sweepOf } from "../../src/submit/sweep/read.js";
import { fillTemplate, templateFor } from "../../src/submit/sweep/template.js";
import { scratch } from "../support/allot.js";

const CODE = "x; touch MARK";
const REFUSAL = /would be run as code/;
const guard = (command, value) => () => templateFor(command, sweepOf([value]));
const withScript = (start, script = "echo {}") => [...start.split(" "), script];

/** What the real program does with the value, unguarded. */
function reallyRun(command, value) {
  const cwd = scratch();
  const [program, ...args] = fillTemplate(command, { text: value });
  const { stdout } = spawnSync(program, args, { cwd, env: { PATH: process.env.PATH, HOME: cwd } });
  return { stdout: String(stdout), ranCode: existsSync(`${cwd}/MARK`) };
}

describe("a value that would be code is refused", () => {
  test.each([
    "bash -Eeuc",
    "bash -c -e",
    "bash -c --",
    "bash -c -",
    "bash +c",
    "bash -o pipefail -c",
    "bash -c -o pipefail",
    "bash -Eco pipefail",
    "bash -c +o posix -O extglob",
    "bash --norc -Ec",
    "bash -norc -Ec",
    "bash --rcfile /dev/null -Ec",
    "env A=1 /bin/sh -Cc",
    "flock lock -c",
    "flock -w 5 -x lock --command",
  ])("under %s, which really runs it", (start) => {
    expect(reallyRun(withScript(start), CODE).ranCode).toBe(true);
    expect(guard(withScript(start), CODE)).toThrow(REFUSAL);
  });

  test.each([
    "busybox ash -c",
    "mksh -c",
    "zsh -opipefail -c",
    "docker run --entrypoint bash image -Ec",
    "docker run --entrypoint=/bin/fish image -c",
    "fish -l -c",
    "fish -d 3 -c true -C",
    "tcsh -f -c",
    "csh -fc",
    "su - user -c",
    "su -s /bin/sh -lc",
    "runuser user --session-command",
    "script -q /dev/null -c",
    "sg staff",
    "ssh -p 22 host",
  ])("under %s", (start) => {
    expect(guard(withScript(start), CODE)).toThrow(REFUSAL);
  });

  test.each([
    [["sh", "-c", 'exec "$@"', "sh", "sh", "-c", "echo {}"], CODE],
    [["bash", "-Ec", 'eval "echo {}"'], CODE],
    [["bash", "-Ec", "sh -c 'echo {}'"], CODE],
    [["bash", "-Ec", 'echo "echo {}" | sh'], CODE],
    [["bash", "-Ec", 'echo "$(echo {})"'], CODE],
    [["bash", "-Ec", 'echo "`echo {}`"'], CODE],
    [["bash", "-Ec", "# it's\necho {}"], CODE],
    [["bash", "-Ec", "echo \\' {}"], CODE],
    [["bash", "-Ec", 'echo "{}"'], "$(touch MARK)"],
    [["bash", "-Ec", "echo '{}'"], "'; touch 'MARK"],
    [["bash", "-Ec", "cat <<END\n'{}'\nEND"], "$(touch MARK)"],
  ])("in %j, which really runs it", (command, value) => {
    expect(reallyRun(command, value).ranCode).toBe(true);
    expect(guard(command, value)).toThrow(REFUSAL);
  });

  test.each([
    [["fish", "--command=echo {}"], CODE],
    [["fish", "-c", "echo $argv", "{}"], "-ctouch MARK"],
    [["ssh", "host", "echo", "{}"], CODE],
    [["csh", "-c", "echo '{}'"], "a!b"],
    [["csh", "-c", "echo {} >result"], "a#b"],
  ])("in %j", (command, value) => {
    expect(guard(command, value)).toThrow(REFUSAL);
  });
});

test.each([
  ["echo {} end", "run #3"],
  ["echo {} end", "#3"],
  ['eval "echo {} end"', "run #3"],
])("in %j, %j may not comment out the rest", (script, value) => {
  expect(reallyRun(["sh", "-c", script], value).stdout).not.toContain("end");
  expect(guard(["sh", "-c", script], value)).toThrow(REFUSAL);
});

test.each([
  [["sh", "-c", "echo {}"], "C#-sharp"],
  [["sh", "-c", "echo x{}"], "#3"],
  [["sh", "-c", 'echo "{}"'], "run #3"],
  [["sh", "-c", "echo \"$(echo '{}')\""], "run #3"],
  [["bash", "-c", "echo {}"], "a!b"],
  [["bash", "-Eeuc", 'echo "{}"'], "it's (1); really"],
  [["bash", "-Eeuc", "echo '{}'"], "$(touch MARK)"],
  [["bash", "-c", "-e", "--", 'echo "$1"', "sh", "{}"], CODE],
  [["flock", "lock", "-c", 'echo "{}"'], "a (1).txt"],
  [["flock", "lock", "echo", "-c", "a{}"], CODE],
  [["echo", "-c", "a{}"], CODE],
])("%j takes %j, which arrives whole", (command, value) => {
  expect(guard(command, value)()).toEqual(command);
  expect(reallyRun(command, value)).toEqual({ stdout: expect.stringContaining(value), ranCode: false });
});

test.each([["bash -Ec {}"], ["fish --command={}"], ["ssh host {}"], ["ssh {} uptime"], ["fish -c s -- a{}"]])(
  "%s takes any line",
  (line) => {
    expect(guard(line.split(" "), CODE)()).toEqual(line.split(" "));
  },
);
