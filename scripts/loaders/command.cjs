// What Node runs of dist/allot.cjs.
const { loadCached } = require("./cached.cjs");

const name = process.argv[2] === "job" ? "job.cjs" : "cli.cjs";
if (!loadCached(__dirname, name, require)) require(`${__dirname}/${name}`);
