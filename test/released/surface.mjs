// What a program can rely on, a line for each fact. The same code lists it for a release and for today's build.
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { makeCluster } from "../../scripts/fake-cluster.mjs";
import { makeMachine, plainFiles } from "../../scripts/fake-machine.mjs";

const require = createRequire(import.meta.url);

const stdoutOf = (command, args, options) =>
  new Promise((resolve, reject) => {
    execFile(command, args, options, (error, stdout) => (stdout ? resolve(stdout) : reject(error)));
  });

/** The help and the parser come from the same data. */
export async function flags(command) {
  const help = (...words) => stdoutOf(command, [...words, "--help"], { env: { PATH: process.env.PATH } });
  const names = [...(await help()).matchAll(/^ {2}([a-z][\w-]*) {2,}\S/gm)].map(([, name]) => name);
  const pages = await Promise.all(names.map((name) => help(name)));
  return names.flatMap((name, index) => [
    `flag ${name}`,
    ...[...pages[index].matchAll(/^ +(?:(-\w), )?(--[\w-]+)(?: (\S+))? {2,}(.*)/gm)].flatMap(
      ([, short, long, value, text]) => {
        const listed = /: (\w+(?:, \w+)+)$/.exec(text)?.[1].split(", ") ?? [];
        const choices = value ? [...listed, ...value.split("|").filter((word) => /^[a-z]+$/.test(word))] : [];
        return [
          value ? "takes a value" : "is a switch",
          ...(short ? [`is ${short}`] : []),
          ...choices.map((choice) => `takes ${choice}`),
        ].map((fact) => `flag ${name} ${long} ${fact}`);
      },
    ),
  ]);
}

export function values(root) {
  const library = require(join(root, "dist/index.cjs"));
  const methods = (owner, prefix) =>
    Object.getOwnPropertyNames(owner)
      .filter((name) => name !== "constructor" && typeof owner[name] === "function")
      .map((name) => `value ${prefix}${name}()`);
  return [
    ...methods({ ...library }, ""),
    ...methods(library.Resources, "Resources."),
    ...methods(library.Resources.prototype, "Resources#"),
  ];
}

/** From the entry point's source, of which the .d.ts files are made: `npm test` builds none. */
export function types(root) {
  const ts = require("typescript");
  const entry = join(root, "src/index.ts");
  const settings = { module: ts.ModuleKind.NodeNext, lib: ["lib.es2023.d.ts"], types: [], strict: true };
  const program = ts.createProgram([entry], settings);
  const checker = program.getTypeChecker();
  const keysOf = (type) => {
    const known = checker.getNonNullableType(type);
    if (known.isUnion()) return known.types.flatMap(keysOf);
    if (known.isStringLiteral()) return [JSON.stringify(known.value)];
    if (!(known.flags & (ts.TypeFlags.Object | ts.TypeFlags.Intersection))) return [];
    // Not what every array or error has.
    const own = ({ declarations }) =>
      !declarations?.every((node) => program.isSourceFileDefaultLibrary(node.getSourceFile()));
    return known.getProperties().flatMap((key) => (own(key) && !/^(__@|#)/.test(key.name) ? [key.name] : []));
  };
  const optionsOf = (symbol, name) =>
    checker
      .getTypeOfSymbol(symbol)
      .getCallSignatures()
      .flatMap(({ parameters }) => parameters.map((each, index) => [checker.getTypeOfSymbol(each), index]))
      .flatMap(([type, index]) => keysOf(type).map((key) => `type ${name}() argument ${index + 1} ${key}`));
  const module = checker.getSymbolAtLocation(program.getSourceFile(entry));
  return checker.getExportsOfModule(module).flatMap((exported) => {
    const { name } = exported;
    const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
    if (!(symbol.flags & ts.SymbolFlags.Type)) return optionsOf(symbol, name);
    const type = checker.getDeclaredTypeOfSymbol(symbol);
    const members = name === "Submission" ? type.getProperties() : [];
    return [
      `type ${name}`,
      ...keysOf(type).map((key) => `type ${name} ${key}`),
      ...members.flatMap((member) => optionsOf(member, `${name}#${member.name}`)),
    ];
  });
}

/** A machine with four GPUs under `dir`, and the variables that select it. */
export function gpuBox(dir) {
  const root = join(dir, "machine");
  makeMachine(root, { files: plainFiles(8), nvidia: { count: 4 } });
  return { ALLOT_SYSROOT: root, PATH: `${root}/bin:${dirname(process.execPath)}:/usr/bin:/bin` };
}

function pathsIn(value, path) {
  if (Array.isArray(value)) return value.flatMap((each) => pathsIn(each, `${path}[]`));
  if (value === null || typeof value !== "object") return [];
  return Object.entries(value).flatMap(([key, each]) => [
    `${path}.${key}`,
    ...pathsIn(each, `${path}.${key}`),
  ]);
}

/** Calls each command that has --json, in the empty directory `dir`, so that its lists have something in them. */
export async function jsonKeys(command, dir) {
  const env = { HOME: dir, ALLOT_LEASE_DIR: join(dir, "leases"), ...gpuBox(dir) };
  makeCluster(join(dir, "slurm"), "slurm", 8);
  const slurm = { PATH: `${join(dir, "slurm")}:${env.PATH}` };
  const pod = { containers: [{ name: "a", resources: { limits: { "nvidia.com/gpu": 2 } } }] };
  const files = {
    "pod.json": JSON.stringify({ apiVersion: "v1", kind: "Pod", metadata: { name: "a" }, spec: pod }),
    "job.sh": "#!/bin/sh\n#SBATCH --time=10\ntrue\n#SBATCH --mem=1G\n",
    "items.txt": "0\n1\n",
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  const found = [];
  const ask = async (label, rest = "", more = {}) => {
    const [name, ...args] = `${label} ${rest}`.trim().split(" ");
    const stdout = await stdoutOf(command, [name, "--json", ...args], { cwd: dir, env: { ...env, ...more } });
    found.push(...pathsIn(JSON.parse(stdout), `json ${label} `));
  };
  const request = "--nodes 2 --gpus-per-node 2 --memory 8G --time 1h";
  const calls = [
    ask("job"),
    ask("node"),
    ask("snapshot", "saved"),
    ask("plan", "--gpus 2 --framework torch"),
    ask("plan --framework mpi", "--tasks 2"),
    ask("env", "--gpus 2 --framework torch"),
    ask("request", `--to slurm ${request}`),
    ask("check", "job.sh"),
    ask("count", "pod.json"),
    ask("cluster", "--to slurm", slurm),
    ask("fit", `--to slurm ${request}`, slurm),
    ask("submit --dry-run", `--to slurm ${request} -- true`, slurm),
    (async () => {
      await ask("reserve", "--gpus 1 --time 10m");
      // A request in line, and a card in use without a lease.
      const [{ uuid }] = JSON.parse(readFileSync(join(env.ALLOT_SYSROOT, "gpus.json"), "utf8")).slice(-1);
      const apps = [{ gpu_uuid: uuid, pid: 4000, used_memory: 2048 }];
      writeFileSync(join(env.ALLOT_SYSROOT, "apps.json"), JSON.stringify(apps));
      const waiter = spawn(command, ["run", "--gpus", "4", "--", "true"], { cwd: dir, env });
      const gone = once(waiter, "close");
      await Promise.race([once(waiter.stderr, "data"), gone]);
      await ask("leases").finally(() => waiter.kill());
      await gone;
      await ask("release", "--all");
      await ask("submit", "--to local --each items.txt -- test {} = 0");
      await ask("wait", "local:1");
      await Promise.all([ask("status"), ask("status local:1"), ask("cancel", "local:1")]);
    })(),
  ];
  // None may still write in `dir` when a failure is thrown.
  await Promise.allSettled(calls);
  await Promise.all(calls);
  return found;
}
