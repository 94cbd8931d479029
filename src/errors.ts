/** Why allot gave up. Codes are stable; messages are not. */
export type ErrorCode =
  /** A wrong call: an unknown flag, a missing argument, options that contradict each other. */
  | "usage"
  /** A value or a file that cannot be read. */
  | "bad-input"
  /** A valid request that this scheduler or platform has no way to express. */
  | "unsupported"
  /** More than the job, the node or the cluster can ever give. */
  | "does-not-fit"
  /** No such job, lease, partition or profile. */
  | "not-found"
  /** GPUs did not come free in time. */
  | "busy"
  | "command-not-found"
  | "command-not-executable"
  /** A scheduler refused, or did not answer. */
  | "scheduler"
  /** Anything else that the system refused. */
  | "failed";

/**
 * The one error that allot throws on purpose.
 *
 * @example
 * try { plan({ tasks: 1000 }); } catch (error) {
 *   if (error instanceof AllotError) console.error(error.code, error.message, error.hint);
 * }
 */
export class AllotError extends Error {
  override readonly name: string = "AllotError";
  readonly code: ErrorCode;
  /** What to write or do instead. */
  readonly hint: string | undefined;

  constructor(code: ErrorCode, message: string, options: { hint?: string; cause?: unknown } = {}) {
    super(message, "cause" in options ? { cause: options.cause } : undefined);
    this.code = code;
    this.hint = options.hint;
  }
}

/** `ENOENT` and the like, from a failed system call. */
export function errno(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function usageError(message: string, hint?: string): AllotError {
  return new AllotError("usage", message, { hint });
}

export function badInput(message: string, hint?: string): AllotError {
  return new AllotError("bad-input", message, { hint });
}

export function unsupported(message: string, hint: string): AllotError {
  return new AllotError("unsupported", message, { hint });
}

const SHORTAGES = ["ENOSPC", "EDQUOT", "EAGAIN", "EMFILE", "ENFILE", "ENOMEM"];

/** Whether an error, or one that caused it, is a want of disk space, processes, descriptors or memory. Those pass. */
export function isShortage(error: unknown): boolean {
  return SHORTAGES.includes(errno(error) ?? "") || (error instanceof Error && isShortage(error.cause));
}
