import { spawn } from "node:child_process";
import { onTestFinished } from "vitest";
import { shellLine } from "../../src/units/shell.js";
import { BASE_PATH, scratch, until } from "./allot.js";

/** Starts a command on a pseudo-terminal of its own, by util-linux's script. */
export function inTerminal(words: string[], env: Record<string, string>, cwd = scratch()) {
  const child = spawn("script", ["-qefc", `exec ${shellLine(words)}`, "/dev/null"], {
    cwd,
    env: { PATH: BASE_PATH, HOME: cwd, TERM: "dumb", SHELL: "/bin/bash", ...env },
  });
  let screen = "";
  child.stdout.setEncoding("utf8").on("data", (text) => {
    screen += text;
  });
  child.stdin.on("error", () => {});
  const hangUp = () => void child.kill("SIGKILL");
  onTestFinished(hangUp);
  return {
    type: (keys: string) => void child.stdin.write(keys),
    sees: (pattern: RegExp, seconds?: number) =>
      until(
        () => pattern.exec(screen),
        () => `${pattern} in ${JSON.stringify(screen)}`,
        seconds,
      ),
    hangUp,
    status: new Promise((resolve) => child.on("exit", resolve)),
  };
}

/** What bash shows when it waits for a line. */
export const PROMPT = /[#$] $/;
