import { resolve } from "node:path";
import { AllotError } from "../../errors.js";
import { saveSnapshot } from "../../job/snapshot.js";
import { shellQuote } from "../../units/shell.js";
import { count } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { print, printJson } from "../output.js";

export const snapshotCommand: Command = {
  summary: "Save what allot read about this machine, for a bug report",
  usage: "DIR [--json]",
  details: "It saves the files and variables behind allot job and allot node, with host names and paths.",
  flags: JSON_FLAG,
  maxArgs: 1,
  examples: ["allot snapshot wrong-cpus", "ALLOT_SYSROOT=wrong-cpus allot job --explain"],
  run(call) {
    const [typed] = call.args;
    if (!typed)
      throw new AllotError("usage", "snapshot needs a directory", { hint: "write allot snapshot DIR" });
    const directory = resolve(typed);
    const { files, variables } = saveSnapshot(directory, call.env);
    if (call.has("json")) printJson({ directory, files, variables });
    else {
      print(`Saved ${count(files.length, "file")} and ${count(variables.length, "variable")}. To replay:\n`);
      print(`  ALLOT_SYSROOT=${shellQuote(directory)} allot job --explain\n`);
    }
    return 0;
  },
};
