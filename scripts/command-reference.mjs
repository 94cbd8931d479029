// Writes docs/commands.md from the command's own help. With --check, fails if that page is out of date.
import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { root } from "./bundle.mjs";

const help = (...words) =>
  execFileSync(process.execPath, [`${root}dist/allot.cjs`, ...words, "--help"], { encoding: "utf8" });
const overview = help();
const names = [...overview.matchAll(/^ {2}(\w+) {2,}\S/gm)].map(([, name]) => name);
const page = `# Commands

Each section is that command's \`--help\`. Data goes to stdout and messages to stderr. A flag means the same in every command.

A job's id is \`slurm:81\`, or \`81\` where only one of your jobs has that number. On Slurm, \`status\`, \`logs\`, \`wait\`, \`cancel\` and \`--after\` also take the ids of your plain \`sbatch\` jobs.

| Exit status | Meaning |
| --- | --- |
| 1 | A failure, or a finding |
| 2 | A wrong call or a bad input |
| 75 | GPUs did not come free in time |
| any | From \`run\` and \`wait\`: the command's own, or 128+N for a signal. Their own failures are 125, 126 and 127, as with \`env\`. |
| 124, 143, 125 | From \`wait\`: the job timed out, was cancelled or was lost |

${names.map((name) => `[${name}](#${name})`).join(" · ")}
${names.map((name) => `\n## ${name}\n\n\`\`\`text\n${help(name)}\`\`\`\n`).join("")}`;

const path = `${root}docs/commands.md`;
if (!process.argv.includes("--check")) writeFileSync(path, page);
else if (readFileSync(path, "utf8") !== page) {
  console.error("docs/commands.md is out of date: run npm run docs");
  process.exit(1);
}
