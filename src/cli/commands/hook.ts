import { AllotError } from "../../errors.js";
import { runHook, statusAfter } from "../../hooks/gridengine.js";
import { install, uninstall } from "../../hooks/install.js";
import { HOOKS, type Hook } from "../../hooks/settings.js";
import { shellLine } from "../../units/shell.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import { report } from "../execute.js";
import { print, printJson, say, sayWarnings } from "../output.js";

export const hookCommand: Command = {
  summary: "Give each Grid Engine job GPUs of its own (for administrators)",
  usage: "gridengine install|uninstall|prolog|epilog [FLAGS]",
  details: `install writes a prolog and an epilog script, and prints the qconf commands that make the queues
run them. uninstall prints the commands that undo it. Only the scripts call prolog and epilog.`,
  flags: {
    apply: { help: "run the qconf commands too" },
    force: { help: "replace a prolog or epilog that is already there" },
    queue: { value: "NAME", help: "only this queue; may be repeated", repeats: true },
    consumable: { value: "NAME", help: "the complex that counts GPUs (default gpu)" },
    dir: { value: "DIR", help: "where the scripts go (default $SGE_ROOT/$SGE_CELL/common/allot)" },
    "lease-dir": { value: "DIR", help: "for tests: another lease directory" },
    sysroot: { value: "DIR", help: "for tests: a made-up machine" },
    ...JSON_FLAG,
  },
  maxArgs: 2,
  argChoices: ["gridengine"],
  examples: [
    "allot hook gridengine install --queue gpu.q --apply",
    "allot hook gridengine uninstall --apply",
  ],
  run(call) {
    const [scheduler, action] = call.args;
    const which = HOOKS.find((name) => name === action);
    if (scheduler === "gridengine" && which) return inJob(which, call);
    if (scheduler === "gridengine" && (action === "install" || action === "uninstall"))
      return setUp(action, call);
    throw new AllotError("usage", `there is no hook ${JSON.stringify(call.args.join(" "))}`, {
      hint: `write allot hook ${hookCommand.usage}`,
    });
  },
};

async function inJob(which: Hook, call: Call): Promise<number> {
  try {
    const dir = call.text("dir");
    if (!dir)
      throw new AllotError("usage", `the ${which} needs --dir`, {
        hint: "let install write the wrapper that calls it",
      });
    sayWarnings(await runHook(which, dir));
    return 0;
  } catch (error) {
    report(error, false);
    return statusAfter(which, error);
  }
}

async function setUp(action: "install" | "uninstall", call: Call): Promise<number> {
  const result = await (action === "install" ? install : uninstall)({
    env: call.env,
    dir: call.text("dir"),
    queues: call.all("queue").flatMap((names) => names.split(",")),
    consumable: call.text("consumable"),
    sysroot: call.text("sysroot"),
    leaseDir: call.text("lease-dir"),
    apply: call.has("apply"),
    force: call.has("force"),
  });
  if (call.has("json")) printJson(result);
  else print(result.changes.map((args) => `${shellLine(["qconf", ...args])}\n`).join(""));
  sayWarnings(result.warnings);
  if (action === "install") say(`the wrappers are in ${result.dir}, which every execution host must have`);
  if (result.changes.length === 0) say("the queues need no change");
  else
    say(
      result.applied
        ? "the queues are changed"
        : "the queues are not changed yet; --apply runs these commands",
    );
  return 0;
}
