import type { Command } from "../command.js";

export const apiCommand: Command = {
  summary: "Take calls as JSON, for programs in other languages",
  usage: "<CALLS",
  details: `
Each line of input is a JSON object, whose "call" is one of these:

  submit, with a "command" and "options": the library's, and a request's fields
  status, wait, results or cancel, with an "id"
  logs, with an "id", and if wanted "follow", "tail" and "failed"
  lease, with the library's "options"

Each call is answered by a line with its "result", or with an "error" that has a code, message and
hint. Lines with an "event" may come first, such as a log's text. Calls run side by side, so give
each a "tag", which its answers repeat. Closing the input ends waits and leases, but no job.
Any other call or key is private to allot's Python package, and may change.`,
  flags: {},
  examples: [`echo '{"call": "submit", "command": ["./solve"], "options": {"time": "2h"}}' | allot api`],
  async run(call) {
    await (await import("../api/serve.js")).serve(call.env);
    return 0;
  },
};
