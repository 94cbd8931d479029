import type { Env } from "../units/env.js";

export interface Flag {
  /** The placeholder for its value in the help, such as `N`. A flag without one is a switch. */
  value?: string;
  help: string;
  short?: string;
  /** The only values that it takes; shells complete them too. */
  choices?: readonly string[];
  /** It may be given several times. */
  repeats?: boolean;
}

/** One subcommand. The parser, its `--help` and the shell completions all come from this. */
export interface Command {
  /** One line, with no full stop. */
  summary: string;
  /** What follows `allot NAME` in the usage line. */
  usage: string;
  /** More for `--help`, already wrapped. */
  details?: string;
  flags: Record<string, Flag>;
  /** The help's headings, the common flags first. Each flag stands under one. A short list needs none. */
  groups?: Record<string, readonly string[]>;
  examples: readonly string[];
  /** The most arguments that it takes; none unless given. */
  maxArgs?: number;
  /** What shells offer for its first argument. */
  argChoices?: readonly string[];
  /** Its first argument starts a user's command, and no flag after that is allot's. */
  takesCommand?: boolean;
  /** It exits with another program's status, so its own failures are 125, as with `env`. */
  passesStatus?: boolean;
  /** Returns the exit status. */
  run(call: Call): number | Promise<number>;
}

/** A parsed command line. */
export interface Call {
  readonly args: string[];
  /** The caller's variables, whole. Use this and not `process.env`, which a shell may have thinned. */
  readonly env: Env;
  has(flag: string): boolean;
  /** The last value given. */
  text(flag: string): string | undefined;
  all(flag: string): string[];
  /** A whole number of at least `least` (1 unless given). */
  whole(flag: string, least?: number): number | undefined;
}

export const JSON_FLAG: Record<string, Flag> = { json: { help: "print JSON" } };
