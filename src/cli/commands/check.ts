import { AllotError } from "../../errors.js";
import { readUserFile } from "../../host/user-file.js";
import { loadProfile } from "../../request/profile.js";
import { check as checkFile } from "../../schedulers/check.js";
import { withVisibleControls } from "../../units/words.js";
import { type Command, JSON_FLAG } from "../command.js";
import { REQUEST_FLAGS, schedulerOf, TO_FLAG } from "../flags/request.js";
import { print, printJson, say, sayNotes } from "../output.js";

export const checkCommand: Command = {
  summary: "Find what a scheduler would refuse or silently ignore in a job script",
  usage: "FILE [FLAGS]",
  details: `
Reads #SBATCH, #$, #PBS, #BSUB and Flux scripts and HTCondor submit files; - is standard input.
In a script with directives for several schedulers, --to chooses whose to check.
Exits with 1 if it finds anything.`,
  flags: { ...TO_FLAG, profile: REQUEST_FLAGS.profile, ...JSON_FLAG },
  maxArgs: 1,
  examples: ["allot check job.sh", "allot check job.sh && sbatch job.sh"],
  run(call) {
    const [path] = call.args;
    if (path === undefined)
      throw new AllotError("usage", "check needs a file", { hint: "write allot check job.sh" });
    const profile = loadProfile({ name: call.text("profile"), env: call.env });
    const file = readUserFile(path);
    const { scheduler, findings, notes } = checkFile(file, profile, schedulerOf(call, profile));
    if (call.has("json"))
      printJson({ file: file.name, scheduler, findings, notes: [...profile.notes, ...notes] });
    else {
      const lines = findings.map(
        ({ line, message, hint }) =>
          `${file.name}${line ? `:${line}` : ""}: ${message}${hint ? `; ${hint}` : ""}`,
      );
      print(lines.map((line) => `${withVisibleControls(line)}\n`).join(""));
      sayNotes([...profile.notes, ...notes]);
      if (findings.length === 0) say(`found nothing wrong in ${file.name}`);
    }
    return findings.length > 0 ? 1 : 0;
  },
};
