# Process 1 of the sandbox's node, run in the node's directory. When it ends, so does every container.
# Arguments: the API server's port, its Service address, its socket into the node, the kubelet's command line.
set -eu
api_port=$1 api_service=$2 egress=$3
shift 3

# Outside the node's namespaces, what follows would damage the host.
[ $$ = 1 ]

# containerd and the kubelet have fixed paths here.
mount -t tmpfs tmpfs /run
mount --bind log /var/log
mount --bind lib /var/lib

# The kubelet sets these, and they belong to no namespace. It gets copies.
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    copy=/run/$(basename "$setting")
    cat "/proc/sys/$setting" >"$copy"
    mount --bind "$copy" "/proc/sys/$setting"
done
mount --make-rshared /

busybox ip link set lo up
busybox ip address add "$NODE_ADDRESS/32" dev lo
# There is no kube-proxy, so the node itself answers for the Service "kubernetes".
busybox ip address add "$api_service/32" dev lo

# Sockets in the file system join this network namespace to the host's loopback.
socat "TCP-LISTEN:443,bind=$api_service,fork,nodelay,backlog=128" UNIX-CONNECT:api.sock &
socat "TCP-LISTEN:$api_port,bind=127.0.0.1,fork,nodelay,backlog=128" UNIX-CONNECT:api.sock &
# The API server asks with HTTP's CONNECT for the kubelet or a pod.
cat >connect.sh <<'END'
read -r _ target _
while read -r header && [ ${#header} -gt 1 ]; do :; done
printf 'HTTP/1.1 200 OK\r\n\r\n'
exec socat - "TCP4:$target,nodelay"
END
socat "UNIX-LISTEN:$egress,fork,backlog=128" "EXEC:sh connect.sh" &

containerd --config containerd.toml >containerd.log 2>&1 &
until [ -S containerd.sock ]; do
    kill -0 $! 2>/dev/null || { tail -n 3 containerd.log; exit 1; }
    sleep 0.05
done
# From containerd 1.7, ctr takes a relative path for the name of a host.
ctr --address "$PWD/containerd.sock" --namespace k8s.io images import busybox.tar

# Not exec: the shell stays, to reap orphans.
"$@" &
wait $!
