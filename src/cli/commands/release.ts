import { AllotError } from "../../errors.js";
import { shortId } from "../../lease/describe.js";
import { release as end } from "../../lease/reserve.js";
import { type Command, JSON_FLAG } from "../command.js";
import { printExports, SHELL_FLAG } from "../flags/lease.js";
import { printJson, say } from "../output.js";

export const releaseCommand: Command = {
  summary: "End a reservation early",
  usage: "[ID...] [--all]",
  details: `With no ID it ends this shell's reservation, or your only one. It prints the commands that
put the shell's variables back.`,
  flags: { all: { help: "end all of your reservations" }, ...SHELL_FLAG, ...JSON_FLAG },
  maxArgs: 1000,
  examples: ['eval "$(allot release)"', "allot release 3fa91c07"],
  run(call) {
    if (call.has("all") && call.args.length > 0) {
      throw new AllotError("usage", "--all takes no ID", { hint: "give one or the other" });
    }
    const result = end(call.has("all") ? "all" : call.args, call.env);
    if (call.has("json")) printJson(result);
    else printExports(result.variables, call);
    say(
      result.ended.length > 0
        ? `released ${result.ended.map(shortId).join(", ")}`
        : "there was no reservation left to end",
    );
    return 0;
  },
};
