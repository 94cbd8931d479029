#!/usr/bin/env bash
# A throwaway two-node Slurm with real limits, preemption and accounting, for tests.
#
#   slurm-accounting.sh up     install what is missing, start the cluster (needs root)
#   slurm-accounting.sh env    print the exports that clients need
#   slurm-accounting.sh down   cancel all jobs and stop the daemons that `up` started
#
#   Nodes n1 and n2 each declare this machine's real CPUs and 900 MB, and no GPU.
#
#   partition  its jobs
#   main       are cancelled when preempted (default)
#   rq         are requeued when preempted
#   high       preempt those of the other two
#
# Memory and cores are enforced by cgroup v1, and slurmdbd keeps the accounts in
# a private MariaDB. It runs side by side with the cluster of slurm.sh. The nodes
# do not see mounts that are made after `up`.
#
# Settings:
#   SLURM_TEST_ACCOUNTING_DIR      state directory (default /var/tmp/slurm-accounting)
#   SLURM_TEST_ACCOUNTING_PORT     first of five consecutive TCP ports (default 26817)
#   SLURM_TEST_ACCOUNTING_JOB_AGE  seconds for which squeue lists an ended job (default 300)
set -euo pipefail

DIR=${SLURM_TEST_ACCOUNTING_DIR:-/var/tmp/slurm-accounting}
PORT=${SLURM_TEST_ACCOUNTING_PORT:-26817}
JOB_AGE=${SLURM_TEST_ACCOUNTING_JOB_AGE:-300}
DBD_PORT=$((PORT + 3))
DATABASE_PORT=$((PORT + 4))
NODES=(n1 n2)
DAEMONS=("${NODES[@]}" slurmctld slurmdbd mariadb munged) # in the order in which they stop
CONTROLLERS=(cpuset memory freezer cpuacct devices)
CGROUP=allot-slurm-$PORT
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

check_machine() {
  local controller address port
  for controller in "${CONTROLLERS[@]}"; do
    [[ -w /sys/fs/cgroup/$controller/cgroup.procs ]] || die "needs the cgroup v1 controller $controller"
  done
  # Slurm has no listen-address setting. It can only bind to what its host name resolves to.
  address=$(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }' || true)
  [[ $address == 127.0.0.1 ]] || die "$(hostname) must resolve to 127.0.0.1, for Slurm to listen only there"
  for port in $(seq "$PORT" "$DATABASE_PORT"); do
    if listening "$port"; then die "port $port is taken, set SLURM_TEST_ACCOUNTING_PORT"; fi
  done
}

write_config() {
  local host hardware
  host=$(hostname -s)
  hardware=$(slurmd -C | grep -o 'CPUs=.*ThreadsPerCore=[0-9]*')

  cat >"$SLURM_CONF" <<CONF
ClusterName=real
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$PORT
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$DIR/munge/socket
MailProg=/bin/true

# %n stands for the node name, which keeps the two slurmd apart.
StateSaveLocation=$DIR/spool/slurmctld
SlurmdSpoolDir=$DIR/spool/%n
SlurmctldPidFile=$DIR/spool/slurmctld.pid
SlurmdPidFile=$DIR/spool/%n.pid

# Enforce and measure, as most sites do, but sample every second.
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup,task/affinity
JobAcctGatherType=jobacct_gather/cgroup
JobAcctGatherFrequency=task=1
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
DefMemPerCPU=200

# For slurmdbd, the "password" is the socket of the munged to use.
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort=$DBD_PORT
AccountingStoragePass=$DIR/munge/socket

# React quickly.
SchedulerParameters=batch_sched_delay=0,sched_interval=1,sched_min_interval=0,bf_interval=1
KillWait=2
ReturnToService=2
MinJobAge=$JOB_AGE

PreemptType=preempt/partition_prio
PreemptMode=CANCEL

NodeName=n1 NodeAddr=127.0.0.1 NodeHostname=$host Port=$((PORT + 1)) $hardware RealMemory=900
NodeName=n2 NodeAddr=127.0.0.1 NodeHostname=$host Port=$((PORT + 2)) $hardware RealMemory=900
PartitionName=main Nodes=n[1-2] Default=YES PriorityTier=1 PreemptMode=CANCEL State=UP
PartitionName=rq Nodes=n[1-2] PriorityTier=1 PreemptMode=REQUEUE State=UP
PartitionName=high Nodes=n[1-2] PriorityTier=9 PreemptMode=OFF State=UP
CONF

  cat >"$DIR/etc/cgroup.conf" <<CONF
CgroupPlugin=cgroup/v1
CgroupAutomount=no
CgroupMountpoint=/sys/fs/cgroup
ConstrainCores=yes
ConstrainRAMSpace=yes
CONF

  # slurmdbd refuses a file that others can read.
  install -m 600 /dev/null "$DIR/etc/slurmdbd.conf"
  cat >"$DIR/etc/slurmdbd.conf" <<CONF
AuthType=auth/munge
AuthInfo=socket=$DIR/munge/socket
DbdHost=$host
DbdAddr=127.0.0.1
DbdPort=$DBD_PORT
CommunicationParameters=NoInAddrAny
SlurmUser=root
PidFile=$DIR/spool/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$DATABASE_PORT
StorageUser=slurm
StoragePass=$DATABASE_PASSWORD
CONF
}

sql() { mariadb --no-defaults --socket="$DIR/db/socket" --execute="$1" >/dev/null 2>&1; }

start_database() {
  mariadb-install-db --no-defaults --user=root --datadir="$DIR/db" --skip-test-db \
    >"$DIR/log/mariadb-install.log" 2>&1 9>&- || fail "the database was not made"
  start mariadb mariadbd --no-defaults --user=root --datadir="$DIR/db" --socket="$DIR/db/socket" \
    --bind-address=127.0.0.1 --port="$DATABASE_PORT" \
    --innodb-buffer-pool-size=64M --innodb-lock-wait-timeout=900 --innodb-flush-log-at-trx-commit=0
  wait_for 60 sql 'select 1' || fail "MariaDB did not start"
  sql "create user slurm@'127.0.0.1' identified by '$DATABASE_PASSWORD';
    grant all on slurm_acct_db.* to slurm@'127.0.0.1'" || fail "the database's user was not made"
}

make_cgroups() {
  local controller file
  for controller in "${CONTROLLERS[@]}"; do mkdir -p "/sys/fs/cgroup/$controller/$CGROUP"; done
  # A new cpuset is empty, and takes no process until it has CPUs and memory nodes.
  for file in cpuset.cpus cpuset.mems; do
    cat "/sys/fs/cgroup/cpuset/$file" >"/sys/fs/cgroup/cpuset/$CGROUP/$file"
  done
  echo 2G >"/sys/fs/cgroup/memory/$CGROUP/memory.limit_in_bytes"
}

remove_cgroups() {
  local controller
  for controller in "${CONTROLLERS[@]}"; do
    [[ -d /sys/fs/cgroup/$controller/$CGROUP ]] || continue
    find "/sys/fs/cgroup/$controller/$CGROUP" -depth -type d -exec rmdir {} + || say "a cgroup is still in use"
  done
}

# Each slurmd sees the cluster's own cgroup as the root of /sys/fs/cgroup, so it touches no other.
start_nodes() {
  cat >"$DIR/etc/enter-cgroup" <<SCRIPT
set -e
for controller in ${CONTROLLERS[*]}; do echo \$\$ >/sys/fs/cgroup/\$controller/$CGROUP/cgroup.procs; done
exec unshare --cgroup --mount --propagation slave sh $DIR/etc/mount-cgroups "\$@"
SCRIPT
  cat >"$DIR/etc/mount-cgroups" <<SCRIPT
set -e
umount --lazy /sys/fs/cgroup
mount -t tmpfs cgroups /sys/fs/cgroup
for controller in ${CONTROLLERS[*]}; do
  mkdir /sys/fs/cgroup/\$controller
  mount -t cgroup -o \$controller cgroup /sys/fs/cgroup/\$controller
done
exec "\$@"
SCRIPT
  local node
  for node in "${NODES[@]}"; do start "$node" sh "$DIR/etc/enter-cgroup" slurmd -D -N "$node"; done
}

all_alive() { local name; for name in "${DAEMONS[@]}"; do alive "$name" || return 1; done; }
accounts_answer() { sacctmgr -n list cluster >/dev/null 2>&1; }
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
  remove_cgroups
}

fail() { stop_all; die "$1, see $DIR/log"; }

# --- Verbs -------------------------------------------------------------------

up() {
  claim_dir "$DIR" slurm-accounting.lock
  if all_alive; then say "already up"; return; fi
  install_debian "$DIR/apt.log" munge slurmctld slurmd slurm-client slurmdbd mariadb-server
  stop_all # whatever is left of a cluster that half died
  check_machine

  rm -rf "${DIR:?}"/{db,etc,log,munge,pids,spool}
  mkdir -p "$DIR"/{etc,log,munge,pids} "$DIR"/spool/{slurmctld,n1,n2}
  DATABASE_PASSWORD=$(od -An -N12 -tx1 /dev/urandom | tr -d ' \n')
  write_config
  make_cgroups

  # A private munged with a new key; the system's own is left alone.
  (umask 077 && head -c 128 /dev/urandom >"$DIR/munge/key")
  start munged munged --foreground --origin=127.0.0.1 --socket="$DIR/munge/socket" \
    --key-file="$DIR/munge/key" --pid-file="$DIR/munge/pid" --seed-file="$DIR/munge/seed"
  wait_for 10 test -S "$DIR/munge/socket" || fail "munged did not start"

  start_database
  start slurmdbd slurmdbd -D
  wait_for 60 accounts_answer || fail "slurmdbd did not start"
  start slurmctld slurmctld -D -c
  wait_for 60 listening "$PORT" || fail "slurmctld did not start"
  start_nodes
  wait_for 60 nodes_idle || fail "the nodes did not register"
  say "up: ${NODES[*]}"
}

down() {
  [[ -e $DIR/slurm-accounting.lock ]] || return 0
  claim_dir "$DIR" slurm-accounting.lock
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
