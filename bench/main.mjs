// npm run bench [-- NAME...]: runs each suite in bench/suites, or the named ones, and prints its rows.
// A suite's default export returns rows of {work, measured, target, holds}; `holds` is null with no target.
import { readdirSync } from "node:fs";

const wanted = process.argv.slice(2);
const suites = readdirSync(new URL("suites", import.meta.url)).map((file) => file.replace(/\.mjs$/, ""));
const unknown = wanted.find((name) => !suites.includes(name));
if (unknown) {
  console.error(`there is no suite "${unknown}"; choose from ${suites.join(", ")}`);
  process.exit(2);
}

for (const name of wanted.length > 0 ? wanted : suites) {
  console.log(`\n${name}`);
  for (const { work, measured, target, holds } of await (await import(`./suites/${name}.mjs`)).default()) {
    const verdict = holds === null ? "" : ` (target ${target}: ${holds ? "holds" : "MISSED"})`;
    console.log(`  ${work}: ${measured}${verdict}`);
    if (holds === false) process.exitCode = 1;
  }
}
