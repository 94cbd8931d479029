// The entry of the Node build. `job` starts in every task, so it is served without loading the rest.
import { job } from "./commands/job.js";
import { execute } from "./execute.js";

if (process.argv[2] === "job") {
  void execute("job", job, process.argv.slice(3), process.env).then((status) => {
    process.exitCode = status;
  });
} else {
  require("./cli.cjs");
}
