import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { box, runs, uuid } from "../lease/support.js";
import { ALLOT, allot, allotJson, exec, startAllot } from "../support/allot.js";
import { machine } from "../support/machine.js";

const reserve = (env, ...flags) => allotJson(["reserve", "--time", "1h", ...flags], { env });
const states = async (env) => (await allotJson(["leases"], { env })).gpus.map(({ state }) => state);

describe("allot leases", () => {
  test("shows each card, its holder and the queue", async () => {
    const env = box(4);
    runs(env, [[0], [3]]);
    writeFileSync(join(env.ALLOT_SYSROOT, "used"), `${uuid(0)}, 2048\n${uuid(1)}, [N/A]\n`);
    await startAllot(["run", "--gpus", "1", "sh", "-c", "echo held; exec sleep 60"], { env }).sees(/held/);
    await reserve(env, "--gpu-memory", "10G");
    await startAllot(["run", "--gpus", "4", "true"], { env }).sees(/waiting/);
    const { stdout } = await allot(["leases"], { env: { ...env, CUDA_VISIBLE_DEVICES: "" } });
    expect(stdout).toMatch(/^0 .* 2 GiB of 80 GiB +in use .* without a lease: pid 4000 python$/m);
    expect(stdout).toMatch(
      /^1 .* \? of 80 GiB +leased +[\da-f]{8} +(uid )?\w+ +\d+s +sh -c 'echo held; exec sleep 60'$/m,
    );
    expect(stdout).toMatch(/^2 .* 10 GiB reserved .* (1h|59m\w*)$/m);
    expect(stdout).toMatch(/^1 +4 GPUs +(uid )?\w+ +\d+s +true$/m);
    expect(await states(env)).toEqual(["busy", "leased", "shared", "busy"]);
  });

  test("works with no GPU, and creates nothing", async () => {
    const env = machine();
    expect(await allot(["leases"], { env })).toMatchObject({ status: 0, stdout: "There is no GPU here.\n" });
    expect(existsSync(env.ALLOT_LEASE_DIR)).toBe(false);
  });

  test("--watch prints each change", async () => {
    const env = box(1);
    const watcher = startAllot(["leases", "--watch"], { env });
    await watcher.sees(/free/);
    await reserve(env);
    await watcher.sees(/free.*reserved/s);
  });
});

describe("allot reserve", () => {
  test("holds cards for a shell, and release puts its variables back", async () => {
    const script = `eval "$("$0" reserve --gpus 2 --time 4h)"; echo $CUDA_VISIBLE_DEVICES
      "$0" run --gpus 1 --no-wait -- printenv CUDA_VISIBLE_DEVICES
      ALLOT_LEASE= "$0" run --gpus 1 --no-wait -- true; echo $?
      eval "$("$0" release)"; echo $CUDA_VISIBLE_DEVICES \${ALLOT_LEASE-unset}`;
    const env = { ...box(4), CUDA_VISIBLE_DEVICES: "1,2,3" };
    const { stdout } = await exec("sh", ["-c", script, ALLOT], { env });
    expect(stdout).toBe("1,2\n1\n75\n1,2,3 unset\n");
    expect(await states(env)).toEqual(["free", "free", "free", "free"]);
  });

  test("ends when its time is up", async () => {
    const env = box(1);
    const before = Date.now();
    const { variables } = await reserve(env, "--time", "1s");
    await reserve(env);
    expect(Date.now() - before).toBeGreaterThanOrEqual(1000);
    // The first shell must not end the second one's.
    expect((await allotJson(["release"], { env: { ...env, ...variables } })).ended).toEqual([]);
  });

  test("does not outlive a reboot", async () => {
    const env = box(1);
    await reserve(env);
    expect(await states(env)).toEqual(["reserved"]);
    mkdirSync(join(env.ALLOT_SYSROOT, "proc/sys/kernel/random"));
    writeFileSync(join(env.ALLOT_SYSROOT, "proc/sys/kernel/random/boot_id"), "the-next-boot\n");
    expect(await states(env)).toEqual(["free"]);
  });

  test.each([
    [[]],
    [["--time", "4"]],
    [["--time", "1h", "--gpus", "0"]],
    [["--time", "1h", "--no-wait", "--timeout", "1"]],
  ])("refuses %j", async (flags) => {
    expect(await allot(["reserve", ...flags], { env: box(1) })).toMatchObject({ status: 2, stdout: "" });
  });
});

test("allot release does not guess between reservations", async () => {
  const env = box(3);
  const [first, ...rest] = [await reserve(env), await reserve(env), await reserve(env)];
  expect(await allot(["release"], { env })).toMatchObject({
    status: 2,
    stderr: expect.stringContaining("you have 3"),
  });
  expect((await allot(["release", "../x"], { env })).status).toBe(1);
  expect((await allotJson(["release", first.id.slice(-8)], { env })).ended).toEqual([first.id]);
  expect((await allotJson(["release", "--all"], { env })).ended).toEqual(rest.map(({ id }) => id));
});

test("outside Grid Engine, the hooks give a status that is safe for the queue, and say why", async () => {
  const [prolog, epilog] = await Promise.all(
    ["prolog", "epilog"].map((hook) => allot(["hook", "gridengine", hook, "--dir", "."])),
  );
  expect([prolog.status, epilog.status]).toEqual([100, 0]);
  expect(epilog.stderr).toContain("settings.json is missing");
});
