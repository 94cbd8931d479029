import { AllotError } from "../../errors.js";
import type { GpuRequest } from "../../lease/eligible.js";
import type { Waiting } from "../../lease/line/acquire.js";
import type { Variables } from "../../units/env.js";
import { exportLines, SHELLS } from "../../units/shell.js";
import { parseTime } from "../../units/time.js";
import type { Call, Flag } from "../command.js";
import { print, say } from "../output.js";
import { countOrWord } from "./count.js";

/** They choose among this machine's own cards. */
export const CARD_FLAGS: Record<string, Flag> = {
  "gpu-ids": {
    value: "LIST",
    help: "only these GPUs, such as 0,1 or UUIDs; all of them unless --gpus is given",
  },
  "gpu-memory": {
    value: "SIZE",
    help: "share each GPU with others, and book this much of its memory, such as 10G",
  },
};

const WAIT_FLAGS: Record<string, Flag> = {
  "no-wait": { help: "exit with 75 if the GPUs are not free now" },
  timeout: { value: "TIME", help: "exit with 75 if the GPUs are not free within this time" },
};

export const LEASE_FLAGS: Record<string, Flag> = {
  gpus: { value: "N|all", help: "wait for this many GPUs, and hold them" },
  "gpu-type": { value: "MODEL", help: "only GPUs of this model, such as a100" },
  ...CARD_FLAGS,
  ...WAIT_FLAGS,
};

/** While it waits, it tells the user why. */
export function leaseFlags(call: Call): Partial<GpuRequest> & Waiting {
  const [gpuType, gpuMemory, timeout] = ["gpu-type", "gpu-memory", "timeout"].map(call.text);
  const gpuIds = gpuIdsFlag(call);
  if (call.has("no-wait") && timeout !== undefined) {
    throw new AllotError("usage", "--no-wait and --timeout contradict each other", {
      hint: "give one of them",
    });
  }
  const gpus = countOrWord(call, "gpus", 0, ["all"]);
  if (gpus === 0 && (gpuIds ?? gpuType ?? gpuMemory) !== undefined) {
    throw new AllotError("usage", "--gpus 0 hides every GPU, so there is none to choose or share", {
      hint: "leave out --gpu-type, --gpu-ids and --gpu-memory",
    });
  }
  return {
    gpus,
    gpuType,
    gpuIds,
    gpuMemory,
    wait: !call.has("no-wait"),
    timeoutSeconds: secondsFlag(call, "timeout"),
    onWait: say,
  };
}

export function gpuIdsFlag(call: Call): string[] | undefined {
  const gpuIds = call
    .text("gpu-ids")
    ?.split(/[\s,]+/)
    .filter(Boolean);
  if (gpuIds?.length === 0)
    throw new AllotError("usage", "--gpu-ids names no GPU", { hint: "write --gpu-ids 0,1" });
  return gpuIds;
}

/** A flag that says how long to wait. As with timeout(1), a bare number is seconds. */
export function secondsFlag(call: Call, flag: string): number | undefined {
  const typed = call.text(flag);
  return typed === undefined ? undefined : parseTime(typed.replace(/^[\d.]+$/, "$&s"), `--${flag}`);
}

/** `--time`, which like a request's needs a unit. */
export function limitFlag(call: Call): number | undefined {
  const typed = call.text("time");
  return typed === undefined ? undefined : parseTime(typed, "--time");
}

export const SHELL_FLAG: Record<string, Flag> = {
  shell: { value: "NAME", help: "the syntax to print (default sh)", choices: SHELLS },
};

export function printExports(variables: Variables, call: Call): void {
  print(exportLines(variables, SHELLS.find((shell) => shell === call.text("shell")) ?? "sh"));
}
