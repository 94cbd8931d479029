import { AllotError } from "../errors.js";
import { parsePort } from "../job/task-variables.js";
import { quoted } from "../units/words.js";
import type { Framework } from "./frameworks/framework.js";
import type { Inherited } from "./inherited-variables.js";

/** Where the user has said that the tasks meet. An address of another network is a choice, not a conflict. */
export function chosenRendezvous(
  framework: Framework | undefined,
  inherited: Inherited,
  nodes: number,
): { headHost?: string; port?: number } {
  const chosen: { headHost?: string; port?: number } = {};
  for (const names of framework?.rendezvous ?? []) {
    const [host, port] = [inherited.chosen(names.host), inherited.chosen(names.port)];
    if (host && nodes > 1 && /^(localhost|127\.|::1$)/.test(host)) {
      throw new AllotError(
        "bad-input",
        `${names.host} is ${quoted(host)}, which the job's other nodes cannot reach`,
        {
          hint: `unset ${names.host}`,
        },
      );
    }
    if (port && !parsePort(port)) {
      throw new AllotError("bad-input", `${names.port} is ${quoted(port)}, which is not a port`, {
        hint: `unset ${names.port}`,
      });
    }
    if (host) chosen.headHost ??= host;
    if (port) chosen.port ??= Number(port);
  }
  return chosen;
}
