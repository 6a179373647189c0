#!/bin/busybox sh
# shellcheck shell=dash
# The virtual machine's first process. It mounts the root, runs the script in it, and powers off.
set -e
/bin/busybox --install -s /bin
for module in /modules/*; do insmod "$module"; done

from_host() {
    mkdir -p "$2"
    mount -t 9p -o "trans=virtio,msize=512000,$3" "$1" "$2"
}
from_host root /lower ro,cache=loose
mkdir /layers /new
mount -t tmpfs tmpfs /layers
mkdir /layers/upper /layers/work
mount -t overlay -o lowerdir=/lower,upperdir=/layers/upper,workdir=/layers/work overlay /new

cd /new
mount -t proc proc proc
mount -t sysfs sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
mount -t devtmpfs devtmpfs dev
mkdir dev/pts dev/shm
mount -t devpts devpts dev/pts
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
# An overlay can neither be exported nor hold another one.
for path in dev/shm run tmp var/tmp; do mount -t tmpfs tmpfs $path; done
chmod 755 run

from_host modules usr/lib/modules ro,cache=loose
from_host out out rw
while read -r tag path; do from_host "$tag" "/new$path" ro,cache=loose; done </shares

# The root need not have the programs that load modules and power off.
mkdir vm
cp /bin/busybox vm/
ln -s busybox vm/modprobe
echo /vm/modprobe >proc/sys/kernel/modprobe

hostname localhost
echo '127.0.0.1 localhost' >etc/hosts
# No name server can be reached, and each look-up would wait for one.
rm -f etc/resolv.conf
ip link set lo up
ip link set eth0 up
# QEMU forwards ports to this address.
ip address add 10.0.2.15/24 dev eth0

export PATH=/usr/local/bin:/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8
exec /bin/switch_root /new /bin/sh -c '
    bash /out/script </dev/null >/out/output 2>&1
    echo $? >/out/status
    /vm/busybox poweroff -f'
