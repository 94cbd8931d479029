// The entry for `allot job` on Node. It starts in every task, so it is served without loading the rest.

import { jobCommand } from "../commands/job.js";
import { execute } from "../execute.js";

// Its output is already written, and Node's orderly shutdown takes as long as detection.
void execute("job", jobCommand, process.argv.slice(3), process.env).then(process.exit);
