// What a script's commands use. They are only ever read.

export interface CodeLine {
  /** From 1. */
  line: number;
  /** Without its comment. */
  code: string;
}

/** The lines that hold more than a comment. */
export function codeLines(script: string): CodeLine[] {
  return script.split("\n").flatMap((text, index) => {
    const code = withoutComment(text).trim();
    return code === "" ? [] : [{ line: index + 1, code }];
  });
}

function withoutComment(text: string): string {
  let quote = "";
  for (let at = 0; text.includes("#", at) && at < text.length; ) {
    const end = text.indexOf("#", at);
    for (; at < end; at++) {
      const char = text.charAt(at);
      if (char === quote) quote = "";
      else if (quote === "" && (char === '"' || char === "'")) quote = char;
    }
    if (quote === "" && (end === 0 || /\s/.test(text.charAt(end - 1)))) return text.slice(0, end);
    at = end + 1;
  }
  return text;
}

/** The programs that a line may start: its words, less their directories and what is only printed. */
export function programsIn(code: string): string[] {
  const commands = code
    .split(/[;|&`]|\$\(/)
    .filter((command) => !/^\s*(echo|printf|module|ml)\s/.test(command));
  return commands
    .flatMap((command) => command.split(/[\s"'()=]+/))
    .map((word) => word.slice(word.lastIndexOf("/") + 1));
}

/** The first line that starts MPI ranks, with the lines that continue it. */
export function mpiCommand(script: string): string | undefined {
  const isMpi = (program: string): boolean =>
    /^(mpirun|mpiexec|orterun|prterun|aprun)([._-]\w+)?$/.test(program);
  return codeLines(script.replaceAll("\\\n", " ")).find(({ code }) => programsIn(code).some(isMpi))?.code;
}

/** How a script's `#!` line makes it set a variable; `undefined` if it is no shell. With none, bash reads it. */
export function shellFamily(script: string): "sh" | "csh" | undefined {
  const [shebang] = /^#!.*/.exec(script) ?? ["/bash"];
  if (/[\s/!]t?csh(\s|$)/.test(shebang)) return "csh";
  return /[\s/!](ba|da|k|mk|z|a)?sh[\d.]*(\s|$)/.test(shebang) ? "sh" : undefined;
}
