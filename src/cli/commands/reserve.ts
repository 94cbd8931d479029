import { AllotError, usageError } from "../../errors.js";
import { shortId } from "../../lease/describe.js";
import { extend } from "../../lease/extend.js";
import { reserve as take } from "../../lease/reserve.js";
import { formatTime, parseTime } from "../../units/time.js";
import { type Call, type Command, JSON_FLAG } from "../command.js";
import { LEASE_FLAGS, leaseFlags, printExports, SHELL_FLAG } from "../flags/lease.js";
import { NAMES_FLAG } from "../flags/plan.js";
import { printJson, say, sayWarnings } from "../output.js";

export const reserveCommand: Command = {
  summary: "Hold GPUs for interactive work",
  usage: "[--gpus N] --time TIME | --extend TIME [ID]",
  details: `
It prints variables for your shell to evaluate. The GPUs stay yours after you log out, until the
time is up, you run allot release, or the machine restarts.`,
  maxArgs: 1,
  flags: {
    time: { value: "TIME", help: "how long to hold them, such as 4h" },
    extend: {
      value: "TIME",
      help: "add this to your reservation, unless that would delay someone who waits",
    },
    ...LEASE_FLAGS,
    ...NAMES_FLAG,
    ...SHELL_FLAG,
    ...JSON_FLAG,
  },
  examples: [
    'eval "$(allot reserve --gpus 2 --time 4h)"',
    "allot reserve --gpu-type a100 --time 30m --shell fish | source",
    "allot reserve --extend 1h",
  ],
  async run(call) {
    if (call.has("extend")) return extendCall(call);
    if (call.args.length > 0)
      throw usageError("only --extend takes a reservation's id", "write allot reserve --gpus 1 --time 4h");
    const { gpuType, gpuIds, gpuMemory, gpus = gpuIds ? "all" : 1, ...waiting } = leaseFlags(call);
    const seconds = parseTime(call.text("time") ?? "0s", "--time");
    if (seconds === 0)
      throw new AllotError("usage", "a reservation needs a length of time", { hint: "write --time 4h" });
    if (gpus === 0) throw new AllotError("usage", "a reservation needs a GPU", { hint: "write --gpus 1" });
    const { labels, warnings, ...held } = await take({ gpus, gpuType, gpuIds, gpuMemory }, seconds, {
      ...waiting,
      gpuNames: call.text("gpu-names"),
      env: call.env,
    });
    if (call.has("json")) printJson({ ...held, timeLeftSeconds: seconds });
    else printExports(held.variables, call);
    sayWarnings(warnings);
    say(
      `reserved GPU ${labels.join(",")} for ${formatTime(seconds)}; to end it early: allot release ${shortId(held.id)}`,
    );
    return 0;
  },
};

function extendCall(call: Call): number {
  const other = ["time", ...Object.keys({ ...LEASE_FLAGS, ...NAMES_FLAG })].find(call.has);
  if (other)
    throw usageError(`--extend keeps the same cards, so it does not take --${other}`, "leave it out");
  const seconds = parseTime(call.text("extend") ?? "", "--extend");
  if (seconds === 0) throw usageError("--extend needs a length of time", "write --extend 1h");
  const extended = extend(call.args[0], seconds, call.env);
  if (call.has("json")) printJson(extended);
  say(`reservation ${shortId(extended.id)} now has ${formatTime(extended.timeLeftSeconds)} left`);
  return 0;
}
