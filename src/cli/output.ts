import { writeSync } from "node:fs";
import { errno } from "../errors.js";
import { TERMINAL_CONTROLS, withVisibleControls } from "../units/words.js";

/** Empties a terminal's screen. */
export const CLEAR = "\x1b[H\x1b[J";

/** Data, to stdout, exactly as given. */
export function print(text: string | Uint8Array): void {
  // The reader has gone, as after `| head`: end quietly, as SIGPIPE would.
  if (!printIfRead(text)) process.exit(141);
}

/** False if the reader has gone. */
export function printIfRead(text: string | Uint8Array): boolean {
  return write(1, text);
}

export function printJson(value: unknown): void {
  print(`${JSON.stringify(value, null, 2)}\n`);
}

/** A message, to stderr. It may hold anyone's text, which must not drive the terminal. */
export function say(message: string): void {
  write(2, `allot: ${withVisibleControls(message.replaceAll("\r\n", "\n"))}\n`);
}

export function sayWarnings(warnings: readonly string[]): void {
  for (const warning of warnings) say(`warning: ${warning}`);
}

export function sayNotes(notes: readonly string[]): void {
  for (const note of notes) say(`note: ${note}`);
}

export function isTerminal(fd: number): boolean {
  return (require("node:tty") as typeof import("node:tty")).isatty(fd);
}

/** Aligned columns, one line for each row. Control characters in a cell become spaces. */
export function table(rows: readonly (readonly string[])[]): string {
  const cells = rows.map((row) => row.map((cell) => cell.replace(TERMINAL_CONTROLS, " ")));
  const widths: number[] = [];
  for (const row of cells) {
    row.forEach((cell, column) => {
      if (column < row.length - 1) widths[column] = Math.max(widths[column] ?? 0, cell.length);
    });
  }
  const line = (row: string[]): string =>
    row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join("  ");
  return cells.map((row) => `${line(row).trimEnd()}\n`).join("");
}

// process.stdout would load Node's stream and socket code, which takes longer than detection.
function write(fd: number, text: string | Uint8Array): boolean {
  const bytes = typeof text === "string" ? Buffer.from(text) : text;
  for (let done = 0; done < bytes.length; ) {
    try {
      done += writeSync(fd, bytes, done);
    } catch (error) {
      if (errno(error) === "EAGAIN") Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1);
      else if (fd === 2 || errno(error) === "EPIPE" || errno(error) === "ECONNRESET") return false;
      else throw error;
    }
  }
  return true;
}
