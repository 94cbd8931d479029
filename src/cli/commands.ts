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
};
