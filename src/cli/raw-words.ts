import { readFileSync } from "node:fs";

/**
 * Node reads its arguments as UTF-8, and a file name in Latin-1 is not. If the last of them are such,
 * this gives a command that puts their bytes back. All their text still travels as arguments.
 */
export function withRawBytes(command: readonly string[]): readonly string[] {
  if (!command.some((word) => word.includes("\uFFFD")) || process.platform !== "linux") return command;
  const raw = readFileSync("/proc/self/cmdline", "latin1")
    .split("\0")
    .slice(-command.length - 1, -1);
  const isText = (word: string): boolean =>
    Buffer.from(Buffer.from(word, "latin1").toString()).toString("latin1") === word;
  if (raw.every(isText)) return command;
  const texts: string[] = [];
  const parameter = (text: string): string => `"\${${texts.push(text)}}"`;
  const words = raw.map((word, at) => {
    if (isText(word)) return parameter(command[at] ?? "");
    const octal = (bytes: string): string =>
      [...bytes].map((byte) => `\\${byte.charCodeAt(0).toString(8)}`).join("");
    const pieces = word.split(/([\x80-\xff]+)/);
    return pieces
      .map((piece, place) => (place % 2 ? `"$(printf '${octal(piece)}')"` : parameter(piece)))
      .join("");
  });
  return ["/bin/sh", "-c", `exec ${words.join(" ")}`, "sh", ...texts];
}
