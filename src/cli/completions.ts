import { shellQuote } from "../units/shell.js";
import type { Command, Flag } from "./command.js";

type Commands = readonly (readonly [string, Command])[];

const flagsOf = ({ flags }: Command): [string, Flag][] => [
  ...Object.entries(flags),
  ["help", { help: "show help" }],
];
const takesPath = ({ value = "" }: Flag): boolean => /FILE|DIR|PATH/.test(value);

export const COMPLETIONS = { bash, zsh, fish } satisfies Record<string, (commands: Commands) => string>;

function bash(commands: Commands): string {
  const values = commands.flatMap(([name, command]) =>
    flagsOf(command).flatMap(([key, { choices }]) =>
      choices ? [`    ${name},--${key}) words='${choices.join(" ")}' ;;`] : [],
    ),
  );
  const flags = commands.map(([name, command]) => {
    const names = flagsOf(command).map(([key]) => `--${key}`);
    return `      ${name}) flags='${names.join(" ")}' words='${command.argChoices?.join(" ") ?? ""}' ;;`;
  });
  return `_allot() {
  local current=\${COMP_WORDS[COMP_CWORD]} previous=\${COMP_WORDS[COMP_CWORD-1]} flags= words=
  COMPREPLY=()
  if [[ $previous == -- ]]; then
    COMPREPLY=($(compgen -c -- "$current"))
    return
  fi
  [[ " \${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]] && return
  case \${COMP_WORDS[1]},$previous in
${values.join("\n")}
    *) case \${COMP_WORDS[1]} in
${flags.join("\n")}
      esac
      [[ $current == -* ]] && words=$flags ;;
  esac
  ((COMP_CWORD == 1)) && words='${commands.map(([name]) => name).join(" ")}'
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}
complete -o default -F _allot allot
`;
}

function zsh(commands: Commands): string {
  const plain = (text: string): string => text.replace(/[[\]:\\]/g, "\\$&");
  const cases = commands.map(([name, command]) => {
    const specs = flagsOf(command).map(([key, flag]) => {
      const action = flag.choices ? `(${flag.choices.join(" ")})` : takesPath(flag) ? "_files" : " ";
      return `${flag.repeats ? "*" : ""}--${key}${flag.value ? "=" : ""}[${plain(flag.help)}]${flag.value ? `:${plain(flag.value)}:${action}` : ""}`;
    });
    const argument = command.argChoices ? `1:argument:(${command.argChoices.join(" ")})` : "*:file:_files";
    const rest = command.takesCommand ? "*::command:_normal" : argument;
    return `    ${name}) _arguments -S ${[...specs, rest].map(shellQuote).join(" \\\n      ")} ;;`;
  });
  return `#compdef allot
_allot() {
  if ((CURRENT == 2)); then
    local -a names=(${commands.map(([name, { summary }]) => shellQuote(`${name}:${summary}`)).join("\n      ")})
    _describe command names
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
${cases.join("\n")}
  esac
}
if [[ $funcstack[1] == _allot ]]; then _allot "$@"; else compdef _allot allot; fi
`;
}

function fish(commands: Commands): string {
  const quote = (text: string): string => `'${text.replace(/[\\']/g, "\\$&")}'`;
  const lines = commands.flatMap(([name, command]) => {
    const within = `complete -c allot -n '__allot_in ${name}'`;
    return [
      `complete -c allot -n __fish_use_subcommand -f -a ${name} -d ${quote(command.summary)}`,
      ...(command.argChoices ? [`${within} -f -a '${command.argChoices.join(" ")}'`] : []),
      ...flagsOf(command).map(([key, flag]) => {
        const value = flag.choices ? ` -x -a '${flag.choices.join(" ")}'` : takesPath(flag) ? " -r" : " -x";
        return `${within} -l ${key}${flag.value ? value : ""} -d ${quote(flag.help)}`;
      }),
    ];
  });
  return `function __allot_in\n  set -l words (commandline -opc)\n  test "$words[2]" = $argv[1]\nend\n${lines.join("\n")}\n`;
}
