import { AllotError } from "../../errors.js";
import type { Command } from "../command.js";
import { COMPLETIONS } from "../completions.js";
import { print } from "../output.js";

/** It is given the commands, since it is one of them. */
export function completionCommand(commands: () => Promise<[string, Command][]>): Command {
  return {
    summary: "Print completions for bash, zsh or fish",
    usage: "bash|zsh|fish",
    flags: {},
    maxArgs: 1,
    argChoices: Object.keys(COMPLETIONS),
    examples: [
      'eval "$(allot completion bash)"',
      "allot completion fish > ~/.config/fish/completions/allot.fish",
    ],
    async run(call) {
      const write = Object.entries(COMPLETIONS).find(([shell]) => shell === call.args[0])?.[1];
      if (!write)
        throw new AllotError("usage", "completion needs a shell", { hint: "write bash, zsh or fish" });
      print(write(await commands()));
      return 0;
    },
  };
}
