import type { Command } from "./command.js";
import type { Group } from "./group.js";
import { ask } from "./groups/ask.js";
import { cluster } from "./groups/cluster.js";
import { look } from "./groups/look.js";
import { send } from "./groups/send.js";
import { share } from "./groups/share.js";
import { use } from "./groups/use.js";

export const GROUPS: Record<string, Group> = {
  Look: look,
  Ask: { ...ask, ...cluster },
  Use: use,
  Share: share,
  Send: send,
  Help: { completion: async () => (await import("./commands/completion.js")).completionCommand },
};

/** Every command, loaded, in the order of the help. */
export async function allCommands(): Promise<[string, Command][]> {
  const entries = Object.values(GROUPS).flatMap((group) => Object.entries(group));
  return Promise.all(entries.map(async ([name, load]): Promise<[string, Command]> => [name, await load()]));
}
