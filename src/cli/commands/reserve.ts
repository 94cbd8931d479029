import { AllotError } from "../../errors.js";
import { shortId } from "../../lease/describe.js";
import { reserve as take } from "../../lease/reserve.js";
import { formatTime, parseTime } from "../../units/time.js";
import { type Command, JSON_FLAG } from "../command.js";
import { LEASE_FLAGS, leaseFlags, printExports, SHELL_FLAG } from "../flags/lease.js";
import { NAMES_FLAG } from "../flags/plan.js";
import { printJson, say, sayWarnings } from "../output.js";

export const reserveCommand: Command = {
  summary: "Hold GPUs for interactive work, and print the variables that show them",
  usage: "[--gpus N] --time TIME",
  details: "It ends when the time is up, with allot release, or at a reboot; not with the shell.",
  flags: {
    time: { value: "TIME", help: "how long to hold them, such as 4h" },
    ...LEASE_FLAGS,
    ...NAMES_FLAG,
    ...SHELL_FLAG,
    ...JSON_FLAG,
  },
  examples: [
    'eval "$(allot reserve --gpus 2 --time 4h)"',
    "allot reserve --gpu-type a100 --time 30m --shell fish | source",
  ],
  async run(call) {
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
