import type { Command } from "../command.js";

export const apiCommand: Command = {
  summary: "Take the library's calls as JSON Lines, for programs in other languages",
  usage: "<CALLS",
  details: `
Each line of input is an object whose "call" is check or submit (with command and options), status,
wait, logs, results or cancel (with id), or lease (with options). The options are the library's, in
either spelling, and a request's fields may stand among them. Calls run side by side. Each gets lines
with an "event", then one with its "result" or with an "error" that has a code, message and hint; all
repeat its "tag". The end of the input ends waits and leases, and leaves jobs running. After tidy
(with files, a directory named .allot-*), it stays until the awaited jobs end, and removes that.`,
  flags: {},
  examples: [`echo '{"call": "submit", "command": ["./solve"], "options": {"time": "2h"}}' | allot api`],
  async run(call) {
    await (await import("../api/serve.js")).serve(call.env);
    return 0;
  },
};
