// npm run bench [-- NAME...]: runs each suite in bench/suites, or the named ones, and prints its rows.
// A suite's default export returns rows of {work, measured, guard, holds}; `holds` is null with no guard.
import { readdirSync } from "node:fs";
import { resolve } from "node:path";

const suites = readdirSync(new URL("suites", import.meta.url)).map((file) => file.replace(/\.mjs$/, ""));
const wanted = process.argv.slice(2);

/** Takes the DIR of `sizing DIR` out of the names. npm runs this in the project's root, not where it was typed. */
function takeDirectory() {
  const at = wanted.indexOf("sizing") + 1;
  if (at === 0 || at === wanted.length || suites.includes(wanted[at])) return undefined;
  return resolve(process.env.INIT_CWD ?? ".", wanted.splice(at, 1)[0]);
}

const directory = takeDirectory();
const unknown = wanted.find((name) => !suites.includes(name));
if (unknown) {
  console.error(`there is no suite "${unknown}"; choose from ${suites.join(", ")}`);
  process.exit(2);
}

for (const name of wanted.length > 0 ? wanted : suites) {
  console.log(`\n${name}`);
  const { default: suite } = await import(`./suites/${name}.mjs`);
  for (const { work, measured, guard, holds } of await suite({ directory })) {
    const verdict = holds === null ? "" : ` (guard ${guard}: ${holds ? "holds" : "FAILS"})`;
    console.log(`  ${work}: ${measured}${verdict}`);
    if (holds === false) process.exitCode = 1;
  }
}
