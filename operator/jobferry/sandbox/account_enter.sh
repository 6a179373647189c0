#!/bin/sh
# Usage, in new mount and UTS namespaces: account_enter.sh HOSTNAME ETC HOST_VIEW COMMAND...
# Puts the folder ETC in the place of /etc, and becomes the command.
set -eu
hostname=$1 etc=$2 host_view=$3
shift 3

echo "$hostname" >/proc/sys/kernel/hostname
# A private /run hides the host's name service cache, and has room for sshd's empty directory.
mount -t tmpfs -o mode=755 tmpfs /run
mkdir -m 755 /run/sshd "$host_view" "$host_view/etc"
mount --rbind /etc "$host_view/etc"
# Relative links in /etc, such as os-release, lead to these.
ln -s /bin /lib /opt /proc /run /sbin /usr /var "$host_view"
mount --bind "$etc" /etc
exec "$@"
