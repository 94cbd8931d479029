import { RAW_BYTES } from "./bytes.js";
import type { Variables } from "./env.js";

/** One word for a POSIX shell, whatever it holds, bytes that are not UTF-8 included. */
export function shellQuote(text: string): string {
  if (/^[\w@%+:,./-][\w@%+=:,./-]*$/.test(text) && !/^\w+=/.test(text)) return text;
  const byte = (char: string): string => `'"$(printf '\\${(char.charCodeAt(0) & 0xff).toString(8)}')"'`;
  return `'${text.replaceAll("'", "'\\''").replace(RAW_BYTES, byte)}'`;
}

export function shellLine(words: readonly string[]): string {
  return words.map(shellQuote).join(" ");
}

export const SHELLS = ["sh", "fish", "csh"] as const;
export type Shell = (typeof SHELLS)[number];

const DIALECTS: Record<Shell, (name: string, value: string | null) => string> = {
  sh: (name, value) => (value === null ? `unset ${name}` : `export ${name}=${shellQuote(value)}`),
  fish: (name, value) =>
    value === null ? `set -e ${name}` : `set -gx ${name} '${value.replace(/[\\']/g, "\\$&")}'`,
  // csh expands history and ends the line even inside single quotes.
  csh: (name, value) =>
    value === null ? `unsetenv ${name}` : `setenv ${name} ${shellQuote(value).replace(/[!\n]/g, "\\$&")}`,
};

/** Commands for `eval`. Each ends in a semicolon, since an unquoted substitution joins lines. */
export function exportLines(variables: Variables, shell: Shell): string {
  return Object.entries(variables)
    .map(([name, value]) => `${DIALECTS[shell](name, value)};\n`)
    .join("");
}
