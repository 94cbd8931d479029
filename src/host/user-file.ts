import { isUtf8 } from "node:buffer";
import { closeSync, fstatSync, openSync, readSync } from "node:fs";
import { AllotError, errno, messageOf } from "../errors.js";
import { MiB, showMemory } from "../units/memory.js";

export const MAX_FILE_BYTES = 4 * MiB;

/** A file's text, and how it was saved. */
export interface UserText {
  /** With no byte-order mark, and with every line ended by "\n" alone. */
  text: string;
  /** `windows-1252` if any line was. */
  encoding: "utf-8" | "utf-16" | "windows-1252";
  /** Whether it began with a byte-order mark. */
  bom: boolean;
  /** The first line, from 1, that ended in CRLF (or in CR alone); `null` if none did. */
  crlfLine: number | null;
}

export interface UserFile extends UserText {
  /** What messages call it: the path, or "standard input". */
  name: string;
}

/** Reads a file that a user wrote; `-` is standard input. */
export function readUserFile(path: string, maxBytes = MAX_FILE_BYTES): UserFile {
  const name = path === "-" ? "standard input" : path;
  let fd: number | undefined;
  try {
    fd = path === "-" ? 0 : openSync(path, "r");
    return { name, ...decodeText(readUpTo(fd, maxBytes, name), name) };
  } catch (error) {
    if (error instanceof AllotError) throw error;
    const [problem, hint] = PROBLEMS[errno(error) ?? ""] ?? [`cannot be read (${messageOf(error)})`];
    throw new AllotError("bad-input", `${name || '""'} ${problem}`, { hint, cause: error });
  } finally {
    if (fd) closeSync(fd);
  }
}

const PROBLEMS: Record<string, [problem: string, hint: string]> = {
  ENOENT: ["does not exist", "check the path, or write - for standard input"],
  ENOTDIR: ["does not exist", "part of its path is a file, not a directory"],
  EISDIR: ["is a directory", "name a file in it"],
  EACCES: ["cannot be read: permission denied", "check its owner and mode"],
};

/** Text from bytes, however an editor saved them. A string is only cleaned of its mark and line ends. */
export function decodeText(input: Uint8Array | string, name = "the input"): UserText {
  const bytes =
    typeof input === "string" ? undefined : Buffer.from(input.buffer, input.byteOffset, input.byteLength);
  const encoding = bytes ? encodingOf(bytes) : "utf-8";
  const decoded = bytes ? decode(bytes, encoding) : String(input);
  // biome-ignore lint/suspicious/noControlCharactersInRegex: they are what marks a binary file
  const isBinary = decoded.includes("\0") || (encoding !== "utf-8" && /[\x01-\x06\x0e-\x19]/.test(decoded));
  if (isBinary || (encoding === "utf-16" && input.length % 2 === 1)) throw notText(name);
  const bom = decoded.startsWith("\uFEFF");
  const text = bom ? decoded.slice(1) : decoded;
  // A CR inside a line is the user's own, unless the file has no other line end.
  const ending = text.includes("\n") ? /(?<!\r)\r+(?:\n|$)/g : /\r/g;
  const first = text.search(ending);
  if (first < 0) return { text, encoding, bom, crlfLine: null };
  return { text: text.replace(ending, "\n"), encoding, bom, crlfLine: lineAt(text, first) };
}

/** The line, from 1, that holds `offset`. */
export function lineAt(text: string, offset: number): number {
  let line = 1;
  for (let at = text.indexOf("\n"); at >= 0 && at < offset; at = text.indexOf("\n", at + 1)) line++;
  return line;
}

// Not a statistical detector: on files this short, chardet and jschardet take "Müller" for Turkish.
function encodingOf(bytes: Buffer): UserText["encoding"] {
  const head = bytes.subarray(0, 1024);
  const marked = /^(fffe|feff)/.test(head.toString("hex", 0, 2));
  if (marked || head.filter((byte) => byte === 0).length > head.length / 4) return "utf-16";
  return isUtf8(bytes) ? "utf-8" : "windows-1252";
}

function decode(bytes: Buffer, encoding: UserText["encoding"]): string {
  if (encoding === "utf-8") return bytes.toString();
  const iconv = require("iconv-lite") as typeof import("iconv-lite");
  if (encoding === "utf-16") return iconv.decode(bytes, encoding, { stripBOM: false });
  // Line by line, so that one stray byte changes no line but its own.
  const bom = bytes.toString("hex", 0, 3) === "efbbbf" ? 3 : 0;
  const lines = bytes.toString("latin1", bom).replace(/[^\r\n]+/g, (raw) => {
    const line = Buffer.from(raw, "latin1");
    if (isUtf8(line)) return line.toString();
    // Five bytes have no letter. As on Windows they keep their numbers, so different lines stay different.
    return iconv.decode(line, encoding).replace(/\uFFFD/g, (_, at) => raw.charAt(at));
  });
  return bytes.toString("utf8", 0, bom) + lines;
}

function notText(name: string): AllotError {
  return new AllotError("bad-input", `${name} is not a text file`, { hint: "save it as plain UTF-8 text" });
}

/** A pipe or a device tells no size, so the limit is also kept while reading. */
function readUpTo(fd: number, maxBytes: number, name: string): Buffer {
  const chunks: Buffer[] = [];
  const buffer = Buffer.allocUnsafe(64 * 1024);
  for (let total = 0, { size } = fstatSync(fd); Math.max(total, size) <= maxBytes; ) {
    try {
      const length = readSync(fd, buffer, 0, buffer.length, null);
      if (length === 0) return Buffer.concat(chunks);
      chunks.push(Buffer.from(buffer.subarray(0, length)));
      total += length;
    } catch (error) {
      // Windows ends a pipe with an error; a parent may have left standard input non-blocking.
      if (errno(error) === "EOF") return Buffer.concat(chunks);
      if (errno(error) !== "EAGAIN") throw error;
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5);
    }
  }
  throw new AllotError(
    "bad-input",
    `${name} is larger than ${showMemory(maxBytes)}, the most that allot reads`,
    {
      hint: "check that it is the file you meant",
    },
  );
}
