// What Node runs of dist/allot.cjs.
const { loadCached } = require("./cached.cjs");

const name = ["job", "run"].includes(process.argv[2]) ? `${process.argv[2]}.cjs` : "cli.cjs";
if (!loadCached(__dirname, name, require)) require(`${__dirname}/${name}`);
