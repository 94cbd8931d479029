import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { affinity, amdCards, batch } from "../job/support.js";
import { alive, allot, allotJson, scratch, until } from "../support/allot.js";
import { machine } from "../support/machine.js";

describe("job", () => {
  test("shows the share beside what is installed, one field alone, and every limit", async () => {
    const env = { ...machine({ gpus: 8, files: affinity("0-5") }), ...batch({ cpus: 4, gpus: 2 }) };
    expect((await allot(["job"], { env })).stdout).toMatch(/CPUs +4 of 64 .*\n.*\nGPUs +2 of 8/);
    expect(await allot(["job", "cpus"], { env })).toMatchObject({ stdout: "4\n", stderr: "" });
    expect((await allot(["job", "gpu-ids"], { env })).stdout).toBe("0,1\n");
    expect((await allot(["job", "--explain"], { env })).stdout).toMatch(
      /\* CPUs +4 +SLURM_CPUS_ON_NODE\n(.*\n)* {2}CPUs +6 +CPU affinity/,
    );
  });

  test("a machine with no GPU is a quiet 0", async () => {
    expect(await allot(["job", "gpus"], { env: machine() })).toMatchObject({
      status: 0,
      stdout: "0\n",
      stderr: "",
    });
  });

  test.each([
    [["job", "cpu"], {}, 2, "did you mean cpus?"],
    [["job", "--jsn"], {}, 2, "did you mean --json?"],
    [["jbo"], {}, 2, "did you mean allot job?"],
    [["job", "id"], {}, 1, "id has no value here"],
    [["job"], { ALLOT_SYSROOT: "/no/such" }, 2, "ALLOT_SYSROOT"],
    [
      ["job"],
      batch({ SLURM_JOB_NODELIST: "n[1-999999999]" }),
      2,
      "SLURM_JOB_NODELIST names more than 1000000 hosts",
    ],
  ])("%j fails plainly", async (args, env, status, message) => {
    expect(await allot(args, { env })).toMatchObject({
      status,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });
});

describe("node", () => {
  const withTool = (script, hardware = { gpus: 2 }) => {
    const env = { ...machine(hardware), ALLOT_PROBE_SECONDS: "1" };
    writeFileSync(`${env.ALLOT_SYSROOT}/bin/nvidia-smi`, `#!/bin/sh\n${script}\n`);
    return env;
  };

  test("tells cores, sockets, NUMA nodes and cards, whatever the job holds", async () => {
    const files = {
      "/sys/bus/pci/devices/0000:18:00.0/numa_node": "1\n",
      "/sys/devices/system/node/node0/cpulist": "0-1,4-5",
      "/sys/devices/system/node/node1/cpulist": "2-3,6-7",
    };
    for (let cpu = 0; cpu < 8; cpu++) {
      files[`/sys/devices/system/cpu/cpu${cpu}/topology/thread_siblings_list`] =
        `${cpu % 4},${(cpu % 4) + 4}\n`;
      files[`/sys/devices/system/cpu/cpu${cpu}/topology/physical_package_id`] = `${(cpu % 4) >> 1}\n`;
    }
    const env = {
      ...machine({ cpus: 8, files, nvidia: { count: 2, mig: ["MIG-aaaa"] } }),
      ...batch({ cpus: 1 }),
    };
    expect(await allotJson(["node"], { env })).toMatchObject({
      cpus: 8,
      cores: 4,
      sockets: 2,
      numaNodes: 2,
      gpus: 2,
      cloud: null,
      warnings: [],
      cards: [
        {
          vendor: "nvidia",
          model: "NVIDIA A100-SXM4-80GB",
          slices: [{ uuid: "MIG-aaaa", profile: "3g.40gb" }],
        },
        {
          uuid: expect.stringMatching(/^GPU-/),
          memoryBytes: 80 * 1024 ** 3,
          driver: "550.54.15",
          numaNode: 1,
          slices: [],
        },
      ],
    });
  });

  test("AMD cards come from files alone", async () => {
    const { cards } = await allotJson(["node"], { env: machine({ files: amdCards(3) }) });
    expect(cards[2]).toMatchObject({
      vendor: "amd",
      uuid: "GPU-000000000000abc2",
      pciAddress: "0000:03:00.0",
      memoryBytes: 68702699520,
    });
  });

  test.each([
    ["hangs", "trap '' TERM; exec sleep 600", "did not answer within 1 s"],
    ["leaves a child on its pipe", "sleep 5 & exec sleep 600", "did not answer within 1 s"],
    [
      "mismatches",
      "echo 'Failed to initialize NVML: Driver/library version mismatch'; echo 'NVML library version: 550'; exit 18",
      "version mismatch",
    ],
    [
      "prints [N/A]",
      'for bus in 10 18; do echo "GPU-x, 00000000:$bus:00.0, [N/A], 580.1, GB10"; done',
      "gives no number",
    ],
  ])("where nvidia-smi %s, memory is unknown and the reason is given", async (_, script, reason) => {
    const { status, stdout, stderr } = await allot(["node"], { env: withTool(script) });
    expect({ status, stderr }).toEqual({ status: 0, stderr: expect.stringContaining(reason) });
    expect(stdout).toMatch(/GPUs +2\n(.*\n)*1 +nvidia +NVIDIA A100\S* +unknown/);
  });

  test("a tool that hangs is not left running", async () => {
    const env = withTool('echo $$ >"$ALLOT_SYSROOT/pid"; exec sleep 600');
    await allot(["node"], { env });
    expect(await until(() => !alive(Number(readFileSync(`${env.ALLOT_SYSROOT}/pid`, "utf8"))))).toBe(true);
  });

  test("where nvidia-smi is missing, the files still count the cards", async () => {
    const env = machine({ gpus: 2 });
    const node = await allotJson(["node"], { env: { ...env, PATH: env.PATH.replace(/^[^:]*:/, "") } });
    expect(node).toMatchObject({
      gpus: 2,
      cards: [{ memoryBytes: null }, {}],
      warnings: [expect.stringContaining("not on PATH")],
    });
  });

  test("with the driver's files hidden, the tool counts, and a broken one gives unknown, never 0", async () => {
    for (const [script, gpus] of [
      ["echo 'GPU-x, 0000000F:01:00.0, 100, 580.1, GB10'", 1],
      ["echo a; echo b; exit 18", null],
    ]) {
      const env = withTool(script, { nvidia: { count: 0 } });
      expect((await allotJson(["job"], { env })).gpus).toBe(gpus);
      expect((await allotJson(["node"], { env })).gpus).toBe(gpus);
    }
  });

  test("names the cloud, and suggests NCCL's settings where there is EFA", async () => {
    const aws = {
      "/sys/class/dmi/id/sys_vendor": "Amazon EC2\n",
      "/sys/class/dmi/id/product_name": "p5.48xlarge\n",
    };
    expect((await allotJson(["node"], { env: machine({ files: aws }) })).cloud).toEqual({
      provider: "aws",
      instanceType: "p5.48xlarge",
      suggestedEnv: {},
    });
    const files = { ...aws, "/sys/class/infiniband/rdmap79s0/device/uevent": "DRIVER=efa\n" };
    expect((await allot(["node"], { env: machine({ files }) })).stdout).toContain("export FI_PROVIDER=efa");
  });
});

describe("snapshot", () => {
  test("replays a job elsewhere, and holds no other variable", async () => {
    const files = {
      "/slot/machine.ad": "Cpus = 3\nGPUs = 1\n",
      "/slot/job.ad": 'ClusterId = 5\nProcId = 0\nEnvironment = "TOKEN=hunter2"\n',
    };
    const env = {
      ...machine({ gpus: 2, files }),
      _CONDOR_MACHINE_AD: "/slot/machine.ad",
      _CONDOR_JOB_AD: "/slot/job.ad",
      TOKEN: "hunter2",
    };
    const dir = `${scratch()}/saved`;
    expect((await allot(["snapshot", dir], { env })).status).toBe(0);
    for (const command of ["job", "node"]) {
      expect(await allotJson([command], { env: { ALLOT_SYSROOT: dir, ...batch() } })).toEqual(
        await allotJson([command], { env }),
      );
    }
    expect(
      execFileSync("sh", ["-c", 'find "$0" -type f -exec cat {} +', dir], { encoding: "utf8" }),
    ).not.toContain("hunter2");
    expect(Object.keys(JSON.parse(readFileSync(`${dir}/allot-snapshot.json`, "utf8")).variables)).toEqual([
      "_CONDOR_MACHINE_AD",
      "_CONDOR_JOB_AD",
    ]);
    expect(await allot(["snapshot", dir], { env })).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("not empty"),
    });
  });

  test("of this real machine gives this machine's answer", async () => {
    const dir = scratch();
    await allot(["snapshot", dir]);
    expect(await allotJson(["job"], { env: { ALLOT_SYSROOT: dir } })).toEqual(await allotJson(["job"]));
  });

  test("one of format 1 opens", async () => {
    const files = {
      "/allot-snapshot.json": JSON.stringify({ version: 1, variables: batch({ cpus: 5 }), commands: {} }),
    };
    expect((await allot(["job", "cpus"], { env: machine({ files }) })).stdout).toBe("5\n");
  });
});
