// /proc tells that a process catches a signal. Only its script can tell whether it meant to, and whether it passes it on.

import { statSync } from "node:fs";
import { resolve } from "node:path";
import { WARNING_SIGNALS } from "../../../request/signal.js";
import { readOrEmpty, tailOf } from "../../../system/files.js";
import { MiB } from "../../../units/memory.js";

const TRAP = /\btrap\s+(?:--\s+)?(?:'[^']*'|"(?:[^"\\]|\\.)*"|\S+)((?:[ \t]+['"]?\w+['"]?)+)/g;
const SOURCED = /(?:^|[\s;&])(?:source|\.)\s+['"]?([^\s;&'"]+)/g;

/** An interpreter's arguments, and the file that the first of them names, less its comments. */
export function scriptOf(pid: number, words: readonly string[]): string {
  const named = words.slice(1).find((word) => !word.startsWith("-")) ?? "";
  // bash keeps its script open, which still leads to it after a cd.
  const text = [...words, textOf(pid, named), textOf(pid, `/proc/${pid}/fd/255`)].join("\n");
  return text.replace(/(^|\s)#.*/g, "$1");
}

/** With the files that it sources by a plain name. */
export function shellScriptOf(pid: number, words: readonly string[]): string {
  const script = scriptOf(pid, words);
  const sourced = new Set([...script.matchAll(SOURCED)].map(([, path = ""]) => path));
  return [script, ...[...sourced].map((path) => scriptOf(pid, ["", path]))].join("\n");
}

/** `name` has no SIG. */
export function trapsSignal(script: string, name: string): boolean {
  const spelling = new RegExp(`\\b((SIG)?${name}|${WARNING_SIGNALS[name]})\\b`, "i");
  return [...script.matchAll(TRAP)].some(([, signals = ""]) => spelling.test(signals));
}

/** A kill, or a scheduler's cancel, with this signal or with one that a variable names. */
export function shellPassesOn(script: string, name: string): boolean {
  const signal = `(?:(?:SIG)?${name}\\b|${WARNING_SIGNALS[name]}\\b|"?\\$)`;
  return new RegExp(`(?:kill|killall|cancel)\\b[^\\n;]*?\\s(?:-|-[sn] *|--signal[= ])${signal}`, "i").test(
    script,
  );
}

export function programPassesOn(script: string): boolean {
  return /\b(send_signal|kill|killpg)\b/.test(script);
}

export function namesSignal(script: string, name: string): boolean {
  return new RegExp(`\\b(SIG)?${name}\\b${name === "INT" ? "|KeyboardInterrupt" : ""}`).test(script);
}

function textOf(pid: number, path: string): string {
  const whole = resolve(`/proc/${pid}/cwd`, path);
  return readOrEmpty(() => (statSync(whole).isFile() ? tailOf(whole, MiB) : ""));
}
