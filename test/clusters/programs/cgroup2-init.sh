#!/bin/busybox sh
# shellcheck shell=dash
# The init of the guest that ../bin/cgroup2.sh boots. It runs allot under each kind of limit, and only
# reports: a line of "NAME OUTPUT" for each case. ../cgroup2.test.ts has the right answers.
/bin/busybox --install -s /bin
export PATH=/bin HOME=/tmp
cgroups=/sys/fs/cgroup

mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 cgroup2 $cgroups
hostname guest

# limit GROUP FILE VALUE: make the group if it is new, and set one of its limits.
limit() {
  echo "+cpu +cpuset +memory" >"$(dirname "$cgroups/$1")/cgroup.subtree_control"
  mkdir -p "$cgroups/$1"
  echo "$3" >"$cgroups/$1/$2"
}

# report NAME GROUP COMMAND...: run the command in that group.
report() {
  local name=$1 group=$2
  shift 2
  local output
  output=$(sh -c 'echo $$ >"$0" && exec "$@"' "$cgroups/$group/cgroup.procs" "$@" | tr '\n' ' ')
  echo "$name $output" >/dev/ttyS1
}

limit quota cpu.max "250000 100000"
limit quota memory.max 700M
report quota quota allot job --json

limit parent cpu.max "100000 100000"
limit parent memory.max 500M
limit parent/child cpu.max "300000 100000"
limit parent/child memory.max 900M
report nested parent/child allot job --json

limit cpuset cpuset.cpus 1,3
report cpuset cpuset allot job --json

limit high memory.max 800M
limit high memory.high 400M
report high high allot job --json

limit weight cpu.weight 39
report weight weight allot job --json

# As in a container: its own group is mounted as the root.
report namespace quota unshare-util-linux --cgroup --mount sh -c \
  "umount $cgroups && mount -t cgroup2 cgroup2 $cgroups && allot job --json"

poweroff -f
