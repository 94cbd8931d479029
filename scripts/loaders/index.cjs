// dist/index.cjs. A user's bundler follows the plain require, and its output finds no bytecode.
const { loadCached } = require("./cached.cjs");

module.exports =
  (typeof __dirname === "string" && loadCached(__dirname, "library.cjs", require)) ||
  require("./library.cjs");
