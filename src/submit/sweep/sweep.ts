export interface Values {
  /** What `{}` stands for. */
  text?: string;
  /** What `{NAME}` stands for. */
  cells?: Record<string, string>;
}

/** One item of a sweep: a line's text, a row's values, or for JSON Lines both. */
export interface Entry extends Values {
  /** Where it stood in the user's file or list, from 1. */
  line: number;
}

export interface Sweep {
  /** What messages call it. */
  name: string;
  entries: Entry[];
  /** `null` for plain lines. */
  columns: string[] | null;
  /** In a retry, the numbers of the items that run. The others are there so that each keeps its place. */
  only?: number[];
  notes: string[];
}
