/** sbatch's long options, from 20.11 to 26.05. `=` takes a value, `?` may take one; after `,` is the short form. */
const SPEC = `account=,A acctg-freq= array=,a batch= bb= bbf= begin=,b chdir=,D cluster-constraint= clusters=,M
comment= consolidate-segments constraint=,C container= container-id= contiguous core-spec=,S cores-per-socket=
cpu-freq= cpus-per-gpu= cpus-per-task=,c deadline= delay-boot= dependency=,d distribution=,m error=,e exclude=,x
exclusive? export= export-file= extra= extra-node-info=,B get-user-env? gid= gpu-bind= gpu-freq= gpus=,G
gpus-per-node= gpus-per-socket= gpus-per-task= gres= gres-flags= help,h hint= hold,H ignore-pbs input=,i
job-name=,J kill-on-invalid-dep= licenses=,L mail-type= mail-user= mcs-label= mem= mem-bind= mem-per-cpu=
mem-per-gpu= mincpus= network= nice? no-kill?,k no-requeue nodefile=,F nodelist=,w nodes=,N ntasks=,n
ntasks-per-core= ntasks-per-gpu= ntasks-per-node= ntasks-per-socket= ntasks-per-tres= oom-kill-step? open-mode=
output=,o overcommit,O oversubscribe,s parsable partition=,p power= prefer= priority= profile= propagate? qos=,q
quiet,Q reboot requeue reservation= resv-ports? segment= signal= sockets-per-node= spread-job spread-segments stepmgr
switches= tasks-per-node= test-only thread-spec= threads-per-core= time=,t time-min= tmp= tres-bind=
tres-per-task= uid= usage use-min-nodes verbose,v version,V wait,W wait-all-nodes= wckey= wrap= cluster=
autocomplete= container-type= context= external mem-update= resources=`;

const ALIASES = new Map([
  ["tasks-per-node", "ntasks-per-node"],
  ["cluster", "clusters"],
]);

export interface SbatchOption {
  name: string;
  value: "needed" | "optional" | "none";
  short: string | undefined;
}

let table: Map<string, SbatchOption> | undefined;

export function sbatchOptions(): Map<string, SbatchOption> {
  table ??= new Map(
    SPEC.split(/\s+/).map((entry) => {
      const [, name = "", mark, short] = /^([\w-]+)([=?]?),?(\w)?$/.exec(entry) ?? [];
      const value = mark === "=" ? "needed" : mark ? "optional" : "none";
      return [name, { name: ALIASES.get(name) ?? name, value, short }];
    }),
  );
  return table;
}

/** The options that a long name could mean: sbatch takes any prefix that fits only one. */
export function longOptions(typed: string): SbatchOption[] {
  const exact = sbatchOptions().get(typed);
  if (exact) return [exact];
  const found = [...sbatchOptions()].filter(([name]) => name.startsWith(typed));
  return [...new Map(found.map(([, option]) => [option.name, option])).values()];
}

export function shortOption(letter: string): SbatchOption | undefined {
  return [...sbatchOptions().values()].find(({ short }) => short === letter);
}

/** One entry of `--gres`, if it asks for GPUs: `gpu`, `gpu:2`, `gpu:a100` or `gpu:1g.5gb:7`. */
export function gpuEntry(entry: string): { type: string | undefined; count: number } | undefined {
  const [, first, second] = /^(?:gres[:/])?gpu(?::([^:]+))?(?::(\d+))?$/.exec(entry) ?? [];
  if (first === undefined) return /^(gres[:/])?gpu$/.test(entry) ? { type: undefined, count: 1 } : undefined;
  if (second === undefined && /^\d+$/.test(first)) return { type: undefined, count: Number(first) };
  return { type: first, count: Number(second ?? 1) };
}
