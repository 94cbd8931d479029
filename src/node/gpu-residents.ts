// What sits on a card for good, and so does not make it busy.

import type { Env } from "../units/env.js";
import { MiB } from "../units/memory.js";
import type { GpuProcess } from "./gpu.js";

/** File managers, terminals and portals hold 14 to 84 MiB. A model and its runtime take more. */
const DESKTOP_PROGRAM_BYTES = 128 * MiB;
/** Compositors and browsers, which hold more. Chromium and Electron draw in a process with that flag. */
const DRAWS_DESKTOP =
  /^(Xorg|Xwayland|gnome-shell|kwin_\w+|plasmashell|cosmic-comp|firefox)\b|--type=gpu-process/;

/** `command` is all that the driver gives of its name, with any arguments. */
export function isDesktopProgram({ name, memoryBytes }: GpuProcess, command = ""): boolean {
  const isSmall = memoryBytes !== null && memoryBytes < DESKTOP_PROGRAM_BYTES;
  return isSmall || DRAWS_DESKTOP.test(name ?? "") || DRAWS_DESKTOP.test(command);
}

export function ignoredPrograms(env: Env): string[] {
  const named = env.ALLOT_IGNORE_PROCESSES?.split(",") ?? [];
  return ["gnome-remote-desktop-daemon", ...named.map((name) => name.trim())];
}
