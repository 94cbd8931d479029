import { AllotError, errno } from "../errors.js";

interface Shortage {
  /** As the C library words it, and so as other programs report it. */
  text: string;
  what: string;
  hint: string;
}

const SHORTAGES: Record<string, Shortage> = {
  ENOSPC: { text: "No space left on device", what: "the disk is full", hint: "free some space there" },
  EDQUOT: { text: "Disk quota exceeded", what: "the disk quota is used up", hint: "free some space there" },
  ENFILE: {
    text: "Too many open files in system",
    what: "the machine has too many open files",
    hint: "the limit is sysctl fs.file-max",
  },
  EMFILE: { text: "Too many open files", what: "too many files are open", hint: "the limit is ulimit -Hn" },
  EAGAIN: {
    text: "Resource temporarily unavailable",
    what: "there are too many processes",
    hint: "the limit is ulimit -u, or the cgroup's pids.max",
  },
  ENOMEM: {
    text: "Cannot allocate memory",
    what: "there is too little memory",
    hint: "free some, or raise ulimit -v",
  },
};

/** Says what ran short and which limit that is. `undefined` if `cause` is no shortage. */
export function shortageError(failure: string, cause: unknown): AllotError | undefined {
  for (let error = cause; error instanceof Error; error = error.cause) {
    const code = errno(error) ?? "";
    const shortage = SHORTAGES[code];
    if (shortage)
      return new AllotError("failed", `${failure}: ${shortage.what} (${code})`, {
        hint: shortage.hint,
        cause,
      });
  }
  return undefined;
}

/** The code of the shortage that a program reports on stderr, in the C locale. */
export function shortageCodeIn(stderr: string): string | undefined {
  return Object.entries(SHORTAGES).find(([, { text }]) => stderr.includes(text))?.[0];
}
