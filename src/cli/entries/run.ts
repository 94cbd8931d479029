// The entry for `allot run` on Node. It starts in every task, so it is served without loading the rest.

import { exactWords, origin } from "../../system/origin.js";
import { runCommand } from "../commands/run.js";
import { execute } from "../execute.js";

void execute("run", runCommand, exactWords(process.argv.slice(3)), origin().env).then((status) => {
  process.exitCode = status;
});
