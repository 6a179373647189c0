#!/bin/bash
# For the virtual machine: Slurm under cgroup v2, and sshd, with the home folders on NFS.
set -eu

mount -t nfsd nfsd /proc/fs/nfsd
mkdir /var/tmp/export /mnt/login /mnt/n1 /mnt/n2
useradd --create-home --base-dir /var/tmp/export --shell /bin/bash --password '*' alice
usermod --home /home/alice alice
exportfs -o rw,fsid=0,no_subtree_check 127.0.0.1:/var/tmp/export
rpc.mountd --no-nfs-version 3
rpc.nfsd --no-nfs-version 3 --nfs-version 4.0 --grace-time 10 4
# The kernel keeps one client for each minor version. All have the default caching.
mount -t nfs -o vers=4.2 127.0.0.1:/ /mnt/login
mount -t nfs -o vers=4.1 127.0.0.1:/ /mnt/n1
mount -t nfs -o vers=4.0 127.0.0.1:/ /mnt/n2

# on CLIENT COMMAND...: the command sees /home through that client.
on() {
    # shellcheck disable=SC2016
    exec unshare --mount sh -ec 'mount --bind "/mnt/$0" /home; exec "$@"' "$@"
}

echo '127.0.0.1 n1 n2' >>/etc/hosts
cat >/etc/slurm/slurm.conf <<END
ClusterName=vm
SlurmctldHost=localhost
SlurmUser=root
StateSaveLocation=/var/tmp/slurmctld
SlurmdSpoolDir=/var/tmp/%n
SlurmdPidFile=/run/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=128
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MessageTimeout=60
MailProg=/bin/true
NodeName=DEFAULT CPUs=8 RealMemory=1024
NodeName=n1 NodeAddr=127.0.0.1 Port=7001
NodeName=n2 NodeAddr=127.0.0.1 Port=7002
PartitionName=main Nodes=n1 Default=YES
PartitionName=second Nodes=n2
END
cat >/etc/slurm/cgroup.conf <<END
CgroupPlugin=cgroup/v2
IgnoreSystemd=yes
ConstrainRAMSpace=yes
ConstrainSwapSpace=yes
END

# Without systemd, the cgroups that slurmd expects are made here.
slice=/sys/fs/cgroup/system.slice
mkdir -p $slice/{n1,n2}.service /var/tmp/{slurmctld,n1,n2} /run/munge /run/sshd
for cgroup in /sys/fs/cgroup $slice; do echo +cpu +cpuset +memory >"$cgroup/cgroup.subtree_control"; done

munged --force
slurmctld -D &
for node in n1 n2; do
    (
        echo $BASHPID >$slice/$node.service/cgroup.procs
        on $node slurmd -D -N $node
    ) &
done

install -m 600 /out/host_key /run/sshd/host_key
install -m 644 /out/authorized_keys /run/sshd/authorized_keys
(on login /usr/sbin/sshd -f /dev/null -h /run/sshd/host_key -o AuthorizedKeysFile=/run/sshd/authorized_keys)

state=''
until [ "$state" = idle ]; do state=$(sleep 1 && sinfo --noheader --format=%t); done
# This waits for the end of the NFS server's grace period.
runuser --user alice touch /mnt/login/alice/.hushlogin
touch /out/ready
wait
