import { chmodSync, chownSync, mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test, vi } from "vitest";
import { loadProfile } from "../../src/request/profile.js";
import { render } from "../../src/schedulers/render.js";
import { scratch } from "../support/allot.js";

const [SYSTEM, USER, PROJECT] = ["etc/allot", "home/.config/allot", "project/.allot"];

function machine(files) {
  const root = scratch();
  mkdirSync(join(root, "project/deep"), { recursive: true });
  const put = (path, text) => {
    mkdirSync(dirname(join(root, path)), { recursive: true, mode: 0o755 });
    writeFileSync(join(root, path), text, { mode: 0o644 });
  };
  for (const [path, text] of Object.entries(files)) put(path, text);
  return {
    root,
    put,
    env: { ALLOT_SYSROOT: root, HOME: join(root, "home") },
    cwd: join(root, "project/deep"),
  };
}

test("the system's, the user's, the project's and the named profile apply in that order", () => {
  const where = machine({
    [`${SYSTEM}/profile.toml`]:
      'scheduler = "pbs"\n[defaults]\ntime = "1h"\nqos = "a"\naccount = "a"\nname = "a"\n[gridengine]\ngpu_complex = "ngpu"\ngpu_per_slot = false',
    [`${USER}/profile.toml`]:
      '\uFEFFscheduler = "gridengine"\r\n[defaults]\r\nqos = "b"\r\naccount = "b"\r\n[gridengine]\r\ngpu_complex = "gpus"\r\n',
    [`${PROJECT}/profile.toml`]: 'version = 1\n[defaults]\naccount = "c"',
    [`${SYSTEM}/profiles/long.toml`]: '[defaults]\ntime = "9h"',
  });
  expect(loadProfile(where).defaults.toJSON()).toEqual({ time: "1h", name: "a", qos: "b", account: "c" });
  expect(render({ cpus: 3, gpus: 1 }, { ...where, profile: "long" }).args.join(" ")).toMatch(
    /^-N a -pe smp 3 -l gpus=1 -l h_rt=09:00:00 -P c /,
  );
  expect(loadProfile({ ...where, env: { ...where.env, ALLOT_PROFILE: "long" } }).defaults.time).toBe("9h");
  expect(loadProfile({ ...where, name: join(where.root, SYSTEM, "profiles/long.toml") }).defaults.time).toBe(
    "9h",
  );
  expect(() => loadProfile({ ...where, name: "short" })).toThrow(
    expect.objectContaining({ hint: "choose from long" }),
  );
});

test.each([
  ['schedular = "slurm"', /no key "schedular"/],
  ["version = 2", /version 2/],
  ["[defaults]\nmemory = 4", /defaults: memory "4" has no unit/],
  ['[gridengine]\ngpu_complex = "gpu=9,x"', /gpu_complex cannot be/],
  ['[pbs]\ndialect = "open"', /dialect cannot be/],
  ["[lsf]\nunit = 1", /\[lsf\] has no key/],
])("%j is refused, with the file's name", (text, message) => {
  const load = () => loadProfile(machine({ [`${USER}/profile.toml`]: text }));
  expect(load).toThrow(message);
  expect(load).toThrow(/profile\.toml/);
});

test("a set-up line cannot be a directive, and a project's are announced", () => {
  const profile = loadProfile(
    machine({ [`${PROJECT}/profile.toml`]: 'setup = """\n#SBATCH -N9\nmodule load x\n"""' }),
  );
  expect(profile.setup).toEqual(["module load x"]);
  expect(profile.notes).toEqual([expect.stringContaining("gives jobs set-up lines")]);
});

test("a project's profile that anyone can write is passed over until the user trusts it", () => {
  const where = machine({});
  const trust = `trust = [${JSON.stringify(join(where.root, "project"))}]`;
  where.put(`${PROJECT}/profile.toml`, `${trust}\nsetup = ["x"]`);
  chmodSync(join(where.root, PROJECT), 0o777);
  expect(loadProfile(where)).toMatchObject({
    setup: [],
    notes: [expect.stringContaining("anyone can write to it")],
  });
  where.put(`${USER}/profile.toml`, trust);
  expect(loadProfile(where)).toMatchObject({ setup: ["x"], notes: [] });
});

test("a project's profile that another user owns is passed over", () => {
  const where = machine({ [`${PROJECT}/profile.toml`]: 'setup = ["x"]' });
  // Root can give the file away; anyone else can only pose as another user.
  if (process.getuid() === 0) chownSync(join(where.root, PROJECT, "profile.toml"), 65534, 65534);
  else vi.spyOn(process, "getuid").mockReturnValueOnce(process.getuid() + 1);
  expect(loadProfile(where)).toMatchObject({
    setup: [],
    notes: [expect.stringContaining("another user owns it")],
  });
});
