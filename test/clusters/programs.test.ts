import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { ALLOT, exec, ROOT, scratch } from "../support/allot.js";
import { machine } from "../support/machine.js";
import { offline } from "./offline.js";
import { sorted } from "./slurm-job.js";
import { clusterEnv } from "./support.js";

const PROGRAMS = `${ROOT}test/clusters/programs`;

/** `allot run` on a made-up machine, with the real programs on PATH. Libraries cap their pools at the real CPUs, so budgets stay at 2 or less. */
async function run(hardware, args, more = {}) {
  const made = machine(hardware);
  const tools = clusterEnv("tools");
  const env = { ...tools, ...made, PATH: `${made.ALLOT_SYSROOT}/bin:${tools.PATH}`, ...more };
  const { status, stdout, stderr } = await offline([ALLOT, "run", ...args], { env });
  expect(status, stderr).toBe(0);
  return sorted(stdout);
}

describe("thread pools", () => {
  const numpy = [
    "python",
    "-c",
    "import numpy, threadpoolctl; print(*{pool['num_threads'] for pool in threadpoolctl.threadpool_info()})",
  ];
  const pools = [
    "python",
    "-c",
    "import joblib, multiprocessing, os; print(joblib.effective_n_jobs(-1), multiprocessing.cpu_count(), os.process_cpu_count())",
  ];
  const julia = [
    "julia",
    "-e",
    'using LinearAlgebra; println(Threads.nthreads(), " ", BLAS.get_num_threads())',
  ];

  test.each([
    ["NumPy", [], numpy, ["2"]],
    ["NumPy", ["--tasks", "2"], numpy, ["1", "1"]],
    ["NumPy", ["--threads", "language"], numpy, ["1"]],
    ["Python's pools", ["--tasks", "2"], pools, ["1 1 1", "1 1 1"]],
    ["Julia", [], julia, ["1 2"]],
    ["Julia", ["--threads", "language"], julia, ["2 1"]],
    [
      "R",
      ["--threads", "language"],
      ["Rscript", "-e", 'library(parallel); cat(getOption("mc.cores"))'],
      ["2"],
    ],
  ])("%s on 2 CPUs with %j", async (_, flags, command, expected) => {
    expect(await run({ cpus: 2 }, [...flags, "--", ...command])).toEqual(expected);
  });
});

describe("frameworks on one node", () => {
  test.each(["openmpi", "mpich"])(
    "an MPI program under %s gets the planned ranks, threads and cards",
    async (flavour) => {
      const dir = scratch();
      execFileSync(`mpicc.${flavour}`, [`${PROGRAMS}/ranks.c`, "-o", `${dir}/ranks`], {
        env: { PATH: "/usr/bin:/bin" },
      });
      writeFileSync(`${dir}/mpirun`, `#!/bin/sh\nexec /usr/bin/mpirun.${flavour} "$@"\n`, { mode: 0o755 });
      const made = machine({ cpus: 6, gpus: 3 });
      const env = {
        ...made,
        PATH: `${dir}:${made.PATH}`,
        OMPI_ALLOW_RUN_AS_ROOT: "1",
        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM: "1",
      };
      const line = (rank, size, threads, cards) =>
        expect.stringMatching(
          `^${rank}/${size} total=${(size * (size - 1)) / 2} threads=${threads} cards=${cards}$`,
        );
      expect(await run({}, ["--framework", "mpi", `${dir}/ranks`], env)).toEqual(
        [0, 1, 2].map((rank) => line(rank, 3, 2, `GPU-[^,]*${rank}`)),
      );
      expect(
        await run({}, ["--framework", "mpi", "--gpus", "0", "--tasks", "2", "mpirun", `${dir}/ranks`], env),
      ).toEqual([0, 1].map((rank) => line(rank, 2, 3, "")));
      // MPICH wires its ranks up through an inherited descriptor, which a Node wrapper would lose.
      const wrapped = await offline(["mpirun", "-n", "2", ALLOT, "run", `${dir}/ranks`], {
        env: { ...env, OMPI_MCA_rmaps_base_oversubscribe: "1" },
      });
      expect(sorted(wrapped.stdout)).toEqual([0, 1].map((rank) => line(rank, 2, 3, "")));
    },
  );

  test("XGBoost's workers, one for each card, train one model", async () => {
    const results = (
      await run({ cpus: 2, gpus: 2 }, ["--framework", "xgboost", "python", `${PROGRAMS}/boost.py`], {
        DMLC_TRACKER_URI: "127.0.0.1",
      })
    ).filter((line) => line.startsWith("result"));
    const digest = results[0].split(" ")[2];
    expect(results).toEqual([`result 0/2 ${digest}`, `result 1/2 ${digest}`]);
  });

  test("the torch example runs on CPUs", async () => {
    const lines = await run(
      { cpus: 2 },
      ["--framework", "torch", "python", `${ROOT}examples/torch/allreduce.py`],
      { GLOO_SOCKET_IFNAME: "lo" },
    );
    expect(lines).toEqual([0, 1].map((rank) => expect.stringMatching(`^rank ${rank} of 2 on .*: sum 3$`)));
  });

  test("JAX's processes add up, on CPUs", async () => {
    const files = { "/proc/sys/kernel/hostname": "127.0.0.1" };
    const args = [
      "--framework",
      "jax",
      "--tasks",
      "2",
      clusterEnv("tools").JAX_PYTHON,
      `${PROGRAMS}/jax_sum.py`,
    ];
    const results = (await run({ cpus: 2, files }, args)).filter((line) => line.startsWith("result"));
    expect(results).toEqual(["result 0/2 sum 3", "result 1/2 sum 3"]);
  });

  test("the Julia example's workers have the planned Julia and BLAS threads", async () => {
    const lines = await run({ cpus: 8 }, [
      "--framework",
      "julia",
      "--threads",
      "2x2",
      "julia",
      `${ROOT}examples/julia/workers.jl`,
    ]);
    expect(lines).toEqual([2, 3].map((id) => `worker ${id}: 2 Julia threads, 2 BLAS threads`));
  });

  test("so have those that julia -p starts", async () => {
    const code =
      "@everywhere using LinearAlgebra; foreach(w -> println(remotecall_fetch(BLAS.get_num_threads, w)), workers())";
    expect(await run({ cpus: 4 }, ["julia", "-p", "2", "-e", code])).toEqual(["2", "2"]);
  });
});

describe("real shells", () => {
  const text = `a'b "c" $(d) \\e !f; \`g\``;

  test.each([
    ["zsh", 'eval "$($ALLOT env --framework torch)"'],
    ["fish", "$ALLOT env --framework torch --shell fish | source"],
    ["tcsh", "$ALLOT env --framework torch --shell csh > vars; source vars"],
  ])("%s takes allot env, and text stays text", async (shell, script) => {
    expect(
      (
        await exec(shell, ["-c", `${script}; printenv ALLOT_HEAD_HOST`], {
          env: { ALLOT, MASTER_ADDR: text },
        })
      ).stdout,
    ).toBe(`${text}\n`);
  });

  const ZSH = `zmodload zsh/zpty; zpty z zsh -f; zpty -w z 'autoload -U compinit; compinit -u -D; eval "$($ALLOT completion zsh)"; echo rea""dy'
zpty -r z seen '*ready*'; zpty -wn z $'allot run --framew\\txg\\t; echo do""ne\\n'; zpty -r z seen '*done*'; print -r -- $seen`;
  test.each([
    [
      "bash",
      'eval "$($ALLOT completion bash)"; COMP_WORDS=(allot run --framework xg); COMP_CWORD=3; _allot; echo $COMPREPLY',
    ],
    ["fish", "$ALLOT completion fish | source; complete -C 'allot run --framework xg'"],
    ["zsh", ZSH],
  ])("%s completes a flag's value", async (shell, script) => {
    const dir = scratch();
    writeFileSync(`${dir}/allot`, "#!/bin/sh\n", { mode: 0o755 });
    const { stdout } = await exec(shell, ["-c", script], {
      env: { ALLOT, TERM: "xterm", PATH: `${dir}:${clusterEnv("tools").PATH}` },
    });
    expect(stdout).toContain("oost");
  });
});

test("an orphaned grandchild that Python's Popen started keeps the lease", async () => {
  const made = machine({ gpus: 1 });
  const env = { ...made, PATH: `${made.ALLOT_SYSROOT}/bin:${clusterEnv("tools").PATH}` };
  const lease = (...words) => exec(ALLOT, ["run", "--gpus", "1", ...words], { env });
  const popen =
    'import subprocess as s; print(s.Popen(["sleep", "60"], stdout=s.DEVNULL, stderr=s.DEVNULL, start_new_session=True).pid)';
  const { stdout } = await lease("python", "-c", popen);
  expect(stdout).toMatch(/^[1-9]\d*\n$/);
  const meanwhile = await lease("--no-wait", "true");
  process.kill(Number(stdout), "SIGKILL");
  expect([meanwhile.status, (await lease("true")).status]).toEqual([75, 0]);
});
