/** Bytes that are not UTF-8, as `decodeExactly` keeps them: lone surrogates, which no real text holds. */
export const RAW_BYTES = /[\udc80-\udcff]/gu;

/** UTF-8, losing nothing: arguments and variables are bytes, and a file name may be in any encoding. */
export function decodeExactly(bytes: Buffer): string {
  const text = bytes.toString();
  if (!text.includes("\ufffd")) return text;
  let exact = "";
  for (let at = 0; at < bytes.length; ) {
    const first = bytes[at] ?? 0;
    const sequence = bytes.subarray(at, at + (first < 0xc0 ? 1 : first < 0xe0 ? 2 : first < 0xf0 ? 3 : 4));
    const valid = Buffer.from(sequence.toString()).equals(sequence);
    exact += valid ? sequence.toString() : String.fromCharCode(0xdc00 + first);
    at += valid ? sequence.length : 1;
  }
  return exact;
}

/** The bytes that `decodeExactly` was given. */
export function encodeExactly(text: string): Buffer {
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(
    parts.map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - 0xdc00) : Buffer.from(part))),
  );
}

/** The entries of a list such as /proc/PID/environ, each of which ends in a NUL. */
export function nulSeparated(bytes: Buffer): string[] {
  return decodeExactly(bytes).split("\0").slice(0, -1);
}
