#!/usr/bin/env bash
# A qemu guest in which allot meets real cgroup v2 limits, whatever this machine's own kernel has.
# It has Debian's kernel, four emulated CPUs, 2 GiB and no network, and runs ../programs/cgroup2-init.sh.
#
#   cgroup2.sh up     install qemu, and fetch the kernel and busybox (needs root, on amd64)
#   cgroup2.sh boot   boot once with dist-exe/allot, and print what the guest reports
#
# Settings:
#   ALLOT_TEST_CGROUP2  where the guest's files go (default /var/tmp/allot-cgroup2)
set -euo pipefail
umask 022

dir=${ALLOT_TEST_CGROUP2:-/var/tmp/allot-cgroup2}
here=$(cd "$(dirname "$0")" && pwd)
executable=$here/../../../dist-exe

source "$here/common.sh"

# The packages are unpacked and not installed, so that this machine keeps its own kernel.
download() {
  local kernel
  kernel=$(apt-cache depends linux-image-cloud-amd64 | awk '/Depends: linux-image/ { print $2 }')
  [[ -n $kernel ]] && apt-get -qq download "$kernel" busybox-static
}

fetch_guest() {
  say "fetching the guest's kernel and busybox"
  cd "$work"
  # The lists of packages may be missing or stale.
  { download || { wait_for 120 apt-get -qq update && download; }; } >"$dir/download.log" 2>&1 ||
    die "the download failed, see $dir/download.log"
  dpkg-deb --fsys-tarfile linux-image-*.deb | tar -x --wildcards './boot/vmlinuz-*'
  dpkg-deb --extract busybox-static_*.deb .
  mv bin/busybox "$dir/busybox"
  mv boot/vmlinuz-* "$dir/vmlinuz"
}

# add_program PATH NAME: copy it into the guest's /bin, with its libraries.
add_program() {
  local library
  cp "$1" "$work/root/bin/$2"
  for library in $(ldd "$1" | grep -o '/[^ ]*'); do
    cp --parents --dereference "$library" "$work/root"
  done
}

make_initramfs() {
  mkdir -p "$work"/root/{bin,dev,proc,sys,tmp}
  cp "$dir/busybox" "$executable/allot" "$work/root/bin"
  add_program "$executable/allot-bin" allot-bin
  # Busybox's own unshare cannot make a cgroup namespace.
  add_program "$(command -v unshare)" unshare-util-linux
  install -m 755 "$here/../programs/cgroup2-init.sh" "$work/root/init"
  (cd "$work/root" && find . | "$dir/busybox" cpio -o -H newc >"$work/initramfs" 2>/dev/null)
}

# The first serial port is the console, and goes to stderr. The second has only the reports.
boot() {
  timeout 170 qemu-system-x86_64 -accel tcg -cpu max -smp 4 -m 2048 -nic none \
    -display none -monitor none -no-reboot -serial "file:$work/console" -serial "file:$work/reports" \
    -kernel "$dir/vmlinuz" -initrd "$work/initramfs" \
    -append 'console=ttyS0 quiet panic=-1 mitigations=off' </dev/null ||
    die "the guest did not finish: $(cat "$work/console")"
  cat "$work/console" >&2
  tr -d '\r' <"$work/reports"
}

[[ ${1:-} == up || ${1:-} == boot ]] || { echo "usage: $0 up|boot" >&2; exit 2; }
claim_dir "$dir" lock
work=$(mktemp -d "$dir/work.XXXXXX")
trap 'rm -rf "$work"' EXIT

if [[ $1 == up ]]; then
  [[ $(dpkg --print-architecture) == amd64 ]] || die "the guest needs an amd64 machine"
  install_debian "$dir/apt.log" qemu-system-x86
  [[ -f $dir/vmlinuz ]] || fetch_guest
else
  [[ -f $dir/vmlinuz ]] || die "run $0 up first"
  [[ -f $executable/allot-bin ]] || die "run npm run build:exe first"
  make_initramfs
  boot
fi
