import type { Keeping } from "./kept-probe.js";
import type { Probe } from "./probe.js";

/** The one door through which detection sees the machine, so that it can be recorded and replayed. */
export interface Host {
  /** The directory that stands for `/`, or "" on the real machine. */
  readonly sysroot: string;
  /** Sources that were passed over, each with the reason. */
  readonly warnings: string[];
  env(name: string): string | undefined;
  /** `undefined` if the file is missing or cannot be read. The latter is a warning, unless it `mayBeDenied`. */
  read(path: string, options?: { mayBeDenied: boolean }): string | undefined;
  exists(path: string): boolean;
  /** Sorted names; none if the directory is missing. */
  list(path: string): string[];
  /** Whether this process may open a device. It does not open it, which would wake a card. */
  reachable(path: string): boolean;
  /** Returns within a bounded time, even if the command cannot be killed. */
  probe(command: string, args: readonly string[], keeping?: Keeping): Probe;
}
