#!/usr/bin/env bash
# A throwaway three-node Slurm cluster on one Debian 12 machine, for tests.
#
#   slurm.sh up     install what is missing, start the cluster (needs root)
#   slurm.sh env    print the exports that clients need: eval "$(slurm.sh env)"
#   slurm.sh down   cancel all jobs and stop the daemons that `up` started
#
#   node    CPUs  sockets x cores x threads  memory    GPUs
#   node1   8     2 x 4 x 1                  16000 MB  a100 (0,1), v100 (2,3)
#   node2   8     1 x 4 x 2                  32000 MB  v100 (0,1)
#   node3   4     1 x 4 x 1                   8000 MB  none
#
#   Partitions: main (default, all nodes), gpu (node1-2, at most one day).
#
# The scheduling and the job environment are real; the hardware is not. The
# GPUs are links to /dev/null, and there are no cgroups and no CPU affinity:
# inside a job, `nproc` and /proc/meminfo still describe the real machine. So a
# task prolog gives each job an ALLOT_SYSROOT that matches what its node declares.
#
# Settings:
#   SLURM_TEST_DIR    state directory (default /var/tmp/slurm-test). Keep it
#                     short: it holds Unix sockets. Logs stay there after `down`.
#   SLURM_TEST_PORT   first of four consecutive TCP ports (default 16817)
#   SLURM_TEST_GRES   whole (the default); shared: node1's cards also as MPS shares,
#                     and node2's as shards; none: Slurm is not told of the cards
#   SLURM_TEST_EXTRA  lines to append to slurm.conf, read when the cluster starts
set -euo pipefail

DIR=${SLURM_TEST_DIR:-/var/tmp/slurm-test}
PORT=${SLURM_TEST_PORT:-16817}
GRES=${SLURM_TEST_GRES:-whole}
NODES=(node1 node2 node3)
HERE=$(dirname "$(realpath "$0")")
DAEMONS=("${NODES[@]}" slurmctld munged) # in the order in which they stop
export SLURM_CONF=$DIR/etc/slurm.conf
PATH=$PATH:/usr/sbin:/sbin

source "$(dirname "$0")/common.sh"

alive() { running "$DIR/pids/$1"; }
stop() { end "$DIR/pids/$1"; }

# start NAME COMMAND...: run a command that stays in the foreground, detached
# from the terminal and with none of the caller's environment.
start() {
  local name=$1
  shift
  setsid env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin SLURM_CONF="$SLURM_CONF" "$@" \
    </dev/null >"$DIR/log/$name.log" 2>&1 9>&- &
  echo "$! $(birth $!)" >"$DIR/pids/$name"
  disown
}

# --- Set-up ------------------------------------------------------------------

write_config() {
  local host address bind=
  host=$(hostname -s)

  # Slurm has no listen-address setting. It can only bind to whatever its own
  # host name resolves to, instead of to every interface.
  address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }' || true)
  if [[ $address == 127.0.0.1 ]]; then
    bind=CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
  else
    say "$host does not resolve to 127.0.0.1, so Slurm will listen on every interface"
  fi

  local types=GresTypes=gpu gres1=Gres=gpu:a100:2,gpu:v100:2 gres2=Gres=gpu:v100:2
  case $GRES in
    whole) ;;
    shared) types+=,mps,shard gres1+=,mps:400 gres2+=,shard:8 ;;
    none) types= gres1= gres2= ;;
    *) die "SLURM_TEST_GRES must be whole, shared or none" ;;
  esac

  cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$PORT
$bind
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$DIR/munge/socket
MailProg=/bin/true

# %n stands for the node name, which keeps the three slurmd apart.
StateSaveLocation=$DIR/spool/slurmctld
SlurmdSpoolDir=$DIR/spool/%n
SlurmctldPidFile=$DIR/spool/slurmctld.pid
SlurmdPidFile=$DIR/spool/%n.pid

# Believe the node definitions below rather than the hardware; enforce nothing.
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
TaskProlog=$DIR/etc/task-prolog

# Hand out cores, memory and GPUs separately, as most sites do.
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=500
$types

# React quickly. Heterogeneous jobs are only ever started by the backfill pass.
SchedulerType=sched/backfill
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
KillWait=2
ReturnToService=2
MinJobAge=3600

# There is no accounting database; finished jobs go to a file (sacct -c).
JobCompType=jobcomp/filetxt
JobCompLoc=$DIR/log/jobcomp.txt

NodeName=node1 NodeAddr=127.0.0.1 Port=$((PORT + 1)) Sockets=2 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=16000 $gres1
NodeName=node2 NodeAddr=127.0.0.1 Port=$((PORT + 2)) Sockets=1 CoresPerSocket=4 ThreadsPerCore=2 RealMemory=32000 $gres2
NodeName=node3 NodeAddr=127.0.0.1 Port=$((PORT + 3)) Sockets=1 CoresPerSocket=4 ThreadsPerCore=1 RealMemory=8000
PartitionName=main Nodes=node[1-3] Default=YES MaxTime=INFINITE State=UP
PartitionName=gpu Nodes=node[1-2] MaxTime=1-00:00:00 State=UP
${SLURM_TEST_EXTRA:-}
CONF

  # A GPU's file has to be a device, any device. With a regular file Slurm still
  # allocates the GPU, but leaves CUDA_VISIBLE_DEVICES unset.
  local index
  for index in 0 1 2 3; do ln -s /dev/null "$DIR/dev/nvidia$index"; done
  [[ $GRES == none ]] || cat >"$DIR/etc/gres.conf" <<CONF
AutoDetect=off
NodeName=node1 Name=gpu Type=a100 File=$DIR/dev/nvidia[0-1]
NodeName=node1 Name=gpu Type=v100 File=$DIR/dev/nvidia[2-3]
NodeName=node2 Name=gpu Type=v100 File=$DIR/dev/nvidia[0-1]
CONF

  node "$HERE/slurm-machines.mjs" "$DIR/machines"
  cat >"$DIR/etc/task-prolog" <<PROLOG
#!/bin/sh
echo "export ALLOT_SYSROOT=$DIR/machines/\$SLURMD_NODENAME"
PROLOG
  chmod 755 "$DIR/etc/task-prolog"

  # slurmd loads a cgroup plugin even when nothing uses it, and the v2 plugin
  # would ask systemd for a scope. The v1 plugin stays inert.
  cat >"$DIR/etc/cgroup.conf" <<CONF
CgroupPlugin=cgroup/v1
CgroupAutomount=no
CgroupMountpoint=$DIR/cgroup
CONF
}

# Where namespaces are allowed, give each node its own host name and its own
# view of /etc/hosts, so that `hostname` in a job agrees with the node list.
start_nodes() {
  local node
  { echo "127.0.0.1 localhost ${NODES[*]}"; cat /etc/hosts; } >"$DIR/etc/hosts"
  # shellcheck disable=SC2016 # expanded by the inner shell
  local enter=(unshare --uts --mount --propagation slave sh -c
    'mount --bind "$0" /etc/hosts && hostname "$1" && shift && exec "$@"' "$DIR/etc/hosts")
  if "${enter[@]}" probe true 2>/dev/null; then
    for node in "${NODES[@]}"; do start "$node" "${enter[@]}" "$node" slurmd -D -N "$node"; done
  else
    say "no namespaces here: all nodes share one host name, use \$SLURMD_NODENAME"
    for node in "${NODES[@]}"; do start "$node" slurmd -D -N "$node"; done
  fi
}

all_alive() { local name; for name in "${DAEMONS[@]}"; do alive "$name" || return 1; done; }
nodes_idle() { [[ $(sinfo -h -p main -o '%D %T' 2>/dev/null) == "${#NODES[@]} idle" ]]; }
no_jobs() { [[ -z $(squeue -h -a -o %A 2>/dev/null) ]]; }

stop_all() {
  local name
  # Jobs go first: a slurmstepd outlives the slurmd that started it.
  if alive slurmctld && alive munged; then
    squeue -h -a -o %F | sort -u | xargs -r scancel --quiet || true
    wait_for 20 no_jobs || say "some jobs did not end"
  fi
  for name in "${DAEMONS[@]}"; do stop "$name"; done
}

fail() { stop_all; die "$1, see $DIR/log"; }

# --- Verbs -------------------------------------------------------------------

up() {
  claim_dir "$DIR" slurm-test.lock
  if all_alive; then say "already up"; return; fi
  install_debian "$DIR/apt.log" munge slurmctld slurmd slurm-client
  stop_all # whatever is left of a cluster that half died

  local port
  for port in $(seq "$PORT" $((PORT + 3))); do
    if listening "$port"; then die "port $port is taken, set SLURM_TEST_PORT"; fi
  done

  rm -rf "${DIR:?}"/{cgroup,dev,etc,log,machines,munge,pids,spool}
  mkdir -p "$DIR"/{cgroup,dev,etc,log,munge,pids} "$DIR"/spool/{slurmctld,node{1..3}}
  write_config

  # A private munged with a new key; the system's own is left alone.
  (umask 077 && head -c 128 /dev/urandom >"$DIR/munge/key")
  start munged munged --foreground --origin=127.0.0.1 --socket="$DIR/munge/socket" \
    --key-file="$DIR/munge/key" --pid-file="$DIR/munge/pid" --seed-file="$DIR/munge/seed"
  wait_for 10 test -S "$DIR/munge/socket" || fail "munged did not start"

  start slurmctld slurmctld -D -c
  wait_for 20 listening "$PORT" || fail "slurmctld did not start"
  start_nodes
  wait_for 40 nodes_idle || fail "the nodes did not register"
  say "up: ${NODES[*]}"
}

down() {
  [[ -e $DIR/slurm-test.lock ]] || return 0
  claim_dir "$DIR" slurm-test.lock
  stop_all
  say "down"
}

umask 022
cd /
case ${1:-} in
  up) up ;;
  env) printf 'export SLURM_CONF=%q\n' "$SLURM_CONF" ;;
  down) down ;;
  *) echo "usage: $0 up|env|down" >&2; exit 2 ;;
esac
