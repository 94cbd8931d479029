/** "1 GPU", "2 GPUs". */
export function count(amount: number, noun: string, plural = `${noun}s`): string {
  return `${amount} ${amount === 1 ? noun : plural}`;
}

/** What a terminal obeys: control characters, and those that reorder text or break its lines. */
export const TERMINAL_CONTROLS = /[\p{Cc}\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]/gu;

/** With what a terminal would obey spelt out as JSON spells it, but for newlines and tabs. */
export function withVisibleControls(text: string): string {
  return text.replace(TERMINAL_CONTROLS, (char) =>
    char === "\n" || char === "\t" ? char : `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Someone's text inside a message: quoted, on one line, and not too long. */
export function quoted(text: string): string {
  return withVisibleControls(JSON.stringify(text.length > 60 ? `${text.slice(0, 57)}...` : text));
}

/** The choice that `typed` was most likely meant to be, if any is close. */
export function nearest(typed: string, choices: readonly string[]): string | undefined {
  const word = typed.slice(0, 64).toLowerCase();
  let best: string | undefined;
  let least = Math.max(1, Math.floor(word.length / 3)) + 1;
  for (const choice of choices) {
    const other = choice.toLowerCase();
    const distance = Math.min(edits(word, other), word.length > 2 && other.startsWith(word) ? 1.5 : Infinity);
    if (distance < least) [best, least] = [choice, distance];
  }
  return best;
}

/** Whether `typed` is `name` with a slip of the fingers, and not another word. */
export function isNearMiss(typed: string, name: string): boolean {
  return typed.length <= 64 && edits(typed.toLowerCase(), name) <= (typed.length > 5 ? 2 : 1);
}

/** Insertions, deletions, replacements and swaps of neighbours. */
function edits(a: string, b: string): number {
  const rows: number[][] = [Array.from({ length: b.length + 1 }, (_, j) => j)];
  const at = (i: number, j: number): number => rows[i]?.[j] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swap = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      const replace = at(i - 1, j - 1) + (a[i - 1] === b[j - 1] ? 0 : 1);
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, replace, swap));
    }
  }
  return at(a.length, b.length);
}
