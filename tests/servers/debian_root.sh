#!/bin/sh
# Usage, in a new mount namespace: debian_root.sh ROOT keep|discard [SHARED_FOLDER...] -- COMMAND...
set -eu
root=$1 mode=$2
shift 2

if [ "$mode" = keep ]; then
    mount --bind "$root" "$root"
else
    layers=$root/mnt
    mount -t tmpfs tmpfs "$layers"
    mkdir -m 755 "$layers/upper" "$layers/work" "$layers/root"
    mount -t overlay -o "lowerdir=$root,upperdir=$layers/upper,workdir=$layers/work" overlay "$layers/root"
    root=$layers/root
fi
for path in /proc /sys /dev; do mount --rbind "$path" "$root$path"; done
while [ "$1" != -- ]; do
    mkdir -p "$root$1"
    mount --rbind "$1" "$root$1"
    shift
done
shift

# A process in a chroot may not make user namespaces.
cd "$root"
pivot_root . mnt
hash -r
umount --lazy /mnt
cd /
export HOME=/root LANG=C.UTF-8
exec "$@"
