import { expect, test } from "vitest";
import { findings } from "./support.js";

const script = (...lines) => `#!/bin/bash\n${lines.join("\n")}\n`;
const submit = (...lines) => `executable = run\n${lines.join("\n")}\nqueue\n`;

test.each([
  [script("#SBATCH -c 2", "module load x", "#SBATCH --mem=1G"), 4, /after the first command, on line 3/],
  [script("#PBS -q a", "echo", "#PBS -q b"), 4, /after the first command/],
  [script("#BSUB -q a", "cat <<END", "#BSUB -q b", "END"), 4, /in a here-document/],
  [script("  #SBATCH -c 2"), 2, /indented/],
  [script("\t#$ -cwd"), 2, /indented/],
  [script("#SBATCH -c 2", "#sbatch -c 4"), 3, /does not start with #SBATCH/],
  [script("#SBATCH -c 2", "#SBACTH -c 4"), 3, /does not start with #SBATCH/],
  [script("#SBATCH -c 2\r"), 2, /CRLF/],
  [`\uFEFF${script("#SBATCH -c 2")}`, 1, /byte-order mark/],
  [Buffer.from(`\uFEFF${script("#SBATCH -c 2")}`, "utf16le"), 1, /UTF-16/],
  ["#SBATCH -c 2\n", 1, /first line/],
  [script("#SBATCH -J “a b”"), 2, /curly quotes/],
  [script("#SBATCH –mem=1G"), 2, /long dash/],
  [script("#PBS –q a"), 2, /long dash/],
  [script("#SBATCH --mem=1.5G"), 2, /would be refused; write 1536M/],
  [script("#SBATCH --mem=4GiB"), 2, /write 4G/],
  [script("#SBATCH --mem = 4G"), 2, /space beside its =/],
  [script("#SBATCH -mem=4G"), 2, /one dash/],
  [script("#SBATCH --mem=1G", "#SBATCH --mem-per-cpu=1G"), 3, /refuses --mem-per-cpu beside --mem/],
  [script("#SBATCH -t 1:00:00:00"), 2, /--time cannot be/],
  [script("#SBATCH --cpus=4"), 2, /did you mean --cpus-per-task/],
  [script("#SBATCH --cpus-per-node=4"), 2, /no option/],
  [script("#SBATCH --partiton=a"), 2, /did you mean --partition/],
  [script("#SBATCH --workdir=/a"), 2, /write --chdir/],
  [script("#flux: --nodse=2"), 2, /did you mean --nodes/],
  [script("#PBS -l nodes=1:ppn=4", "OMP_NUM_THREADS=8 mpirun ./a"), 3, /the job asks for 4 CPUs/],
  [script('#SBATCH -J "a'), 2, /not closed/],
  [script("#SBATCH -J my job"), 2, /"job" is not an option/],
  [script("#SBATCH -o $HOME/out"), 2, /does not expand \$HOME/],
  [script("#SBATCH -N ${N}"), 2, /does not expand \$\{N\}/],
  [
    script("#SBATCH -c 4", "export OMP_NUM_THREADS=16"),
    3,
    /OMP_NUM_THREADS is 16, but the job asks for 4 CPUs/,
  ],
  [script("#SBATCH -n 4", "OMP_NUM_THREADS='4' srun ./a"), 3, /each task asks for 1 CPU/],
  [script("#$ -pe smp 2 -v OMP_NUM_THREADS=3"), 2, /OMP_NUM_THREADS is 3/],
  [script("#$ -l h_vmem=2GB"), 2, /write 2G/],
  [script("#$ -N 3d"), 2, /refuses the name/],
  [script("#$ -t 0-3"), 2, /range from 1/],
  [script('#$ -N "a#b"'), 2, /cuts the value short/],
  [script("#$ -cdw"), 2, /no option "-cdw"/],
  [script("#$ -cwd", "#$HOME/bin/old"), 3, /takes this comment for a directive/],
  [script("#$ -cwd", "cat > next.sh <<EOF", "#$ -pe smp 8", "EOF"), 4, /here-document/],
  [script("#PBS -l select=1:mem=1.5gb"), 2, /write 1536mb/],
  [script("#PBS -Z"), 2, /no option/],
  [script("#BSUB -W 1:00:00"), 2, /no seconds/],
  [submit("request_cpu = 4"), 2, /did you mean request_cpus/],
  [submit("reqiurements = true"), 2, /did you mean requirements/],
  [submit("request_cpus = 4 # four"), 2, /comment/],
  [submit('request_memory = "2G"'), 2, /in quotes/],
  [`${submit()}request_cpus = 4\n`, 4, /after the last queue/],
  ["executable = run\n", null, /no queue/],
])("finds the one fault in %j", (text, line, message) => {
  const found = findings(text).map((each) => [each.line, `${each.message}; ${each.hint}`]);
  expect(found).toEqual([[line, expect.stringMatching(message)]]);
});

test.each([
  script(
    "#SBATCH -c 4 # “four” – don't $CHANGE",
    "##SBATCH -c 8",
    "# SBATCH -c 9",
    "",
    "export OMP_NUM_THREADS=4 # was OMP_NUM_THREADS=8",
  ),
  script(
    "#SBATCH -J Bob’s–run",
    "export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK",
    "sbatch <<'EOF'",
    "#SBATCH -c 1",
    "EOF",
  ),
  script("#SBATCH --exclusive", "export OMP_NUM_THREADS=64"),
  script("#SBATCH --image=a:1", "#SBATCH --ear=on --container-image=a --container-name=b"),
  script("#SBATCH -N 2 --ntasks-per-node=4", "OMP_NUM_THREADS=6 srun ./a"),
  script("#SBATCH -n 4", "OMP_NUM_THREADS=6 srun -c 6 ./a"),
  script("#PBS -l select=2", "OMP_NUM_THREADS=6 ./a"),
  script("#PBS -l nodes=1:ppn=8", "OMP_NUM_THREADS=4 mpirun -np 2 ./a"),
  script("#BSUB -N a@b.c", "OMP_NUM_THREADS=4 ./a"),
  script("#SBATCH -n 8", "OMP_NUM_THREADS=8 ./a"),
  script("echo", "#$ -o $HOME/$JOB_ID.out -l h_vmem=1.5G"),
  script("  #PBS -o out.$PBS_JOBID"),
  submit(
    "request_fpgas = 1",
    "request_disk = 1G",
    "name = a",
    "output = $(name).out",
    "request_memory = MemoryUsage * 2\r",
  ),
])("finds nothing in %j", (text) => expect(findings(text)).toEqual([]));

test("lists every fault, in the order of their lines", () => {
  const text = script(
    "#SBATCH --time=1h",
    "#SBATCH --ntask-per-node=2",
    "#SBATCH --mem=.5G",
    "echo",
    "#SBATCH -c 2",
  );
  expect(findings(text).map(({ line }) => line)).toEqual([2, 3, 4, 6]);
});
