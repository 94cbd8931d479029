import { expect, test } from "vitest";
import { launcherIn } from "../../src/plan/launcher-detect.js";
import { each, planOn } from "./support.js";

test.each([
  ["env A=/opt/mpirun srun -n 2 solve", "srun", 2],
  ["/usr/bin/time -v mpirun -np 3 solve", "mpirun", 3],
  ["uv run --with numpy torchrun --nproc-per-node 4 train.py", "torchrun", 4],
  ["apptainer exec --nv torch.sif python -m torch.distributed.run train.py", "torchrun", undefined],
  ["conda run -n flux python train.py", undefined, undefined],
  ["uv run train.py --launcher srun", undefined, undefined],
  ["echo mpirun", undefined, undefined],
  ["mpirun solve -n 500", "mpirun", undefined],
  ["mpirun --oversubscribe /opt/solve -c 500", "mpirun", undefined],
  ["mpirun --mca btl self,tcp -x A --bind-to core -n 6 solve -n 500", "mpirun", 6],
  ["mpirun -n 2 ocean : -n 4 air", "mpirun", 6],
  ["srun -N2 --mpi=pmix -l head -n 500", "srun", undefined],
  ["srun -p gpu -n8 solve", "srun", 8],
])("%s is %s with %s workers", (line, kind, workers) => {
  const starter = launcherIn(line.split(" "));
  expect([starter?.name, starter?.workers]).toEqual([kind, workers]);
});

test("torchrun's worker for each GPU gets its share of the CPUs", () => {
  const command = ["torchrun", "--nproc-per-node=gpu", "train.py"];
  const planned = planOn({ cpus: 16, gpus: 4 }, {}, { command });
  expect(each(planned, "cpus")).toEqual([4, 4, 4, 4]);
  expect(planned.launcher?.env.OMP_NUM_THREADS).toBe("4");
});

test("a launcher with no count of its own is given the plan's", () => {
  const launcher = (line, tasks) => planOn({ cpus: 16 }, {}, { command: line.split(" "), tasks }).launcher;
  expect(launcher("torchrun train.py", 4)?.env.PET_NPROC_PER_NODE).toBe("4");
  expect(launcher("mpirun solve", 4)?.args).toEqual(["-n", "4"]);
  expect(launcher("mpirun -n 4 solve", 4)?.args).toEqual([]);
  expect(launcher("mpirun solve", undefined)?.args).toEqual([]);
});
