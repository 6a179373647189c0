# A task's scratch folder, and the cache that it shares with its job's other tasks on the node.

# Starting a program costs a short task more than all else, so the shell reads what it can by itself.
while read -r jf_name _ jf_user _ && [ "$jf_name" != Uid: ]; do :; done </proc/self/status
read -r jf_host </proc/sys/kernel/hostname
jf_node=${JOBFERRY_NODE_DIR:-/tmp}/jobferry-$jf_user-$jf_host
jf_shared=$jf_node/${jf_tombstone##*/}
# A process id means something only in one boot and one namespace.
read -r jf_boot </proc/sys/kernel/random/boot_id
jf_space=$(readlink /proc/self/ns/pid)

# Only folders need the right, and a file may be a hard link to one that is not the job's.
jf_remove() { rm -rf "$@" || { find "$@" -type d ! -perm -700 -exec chmod u+rwx {} \; ; rm -rf "$@"; }; }

# Only the last to leave can remove `tasks`, and nobody can join once it has gone.
jf_leave() {
    read -r jf_left <"$1"
    case $jf_left in /*/jobferry.??????) jf_remove "$jf_left" "$1" ;; *) rm -f "$1" ;; esac
    set -- "$1" "${1%/*}"/*
    [ -e "$2" ] || { rmdir "${1%/*}" && mv "${1%/tasks/*}" "$jf_node/.gone.$$"; }
    set -- "$jf_node"/.gone.*
    [ ! -e "$1" ] || jf_remove "$@"
} 2>/dev/null

jf_sweep() {
    for jf_other in "$jf_node"/*/tasks/*; do
        [ -f "$jf_other" ] || continue
        case ${jf_other##*/} in
        "$jf_boot $jf_space "*) kill -0 "${jf_other##* }" || jf_leave "$jf_other" ;;
        "$jf_boot "*) ;;
        *) jf_leave "$jf_other" ;;
        esac
    done
} 2>/dev/null

jf_join() {
    JOBFERRY_SCRATCH=$(mktemp -d "${TMPDIR:-/tmp}/jobferry.XXXXXX" || mktemp -d /tmp/jobferry.XXXXXX)
    JOBFERRY_NODE_CACHE=$JOBFERRY_SCRATCH jf_member="$jf_shared/tasks/$jf_boot $jf_space $$"
    export JOBFERRY_SCRATCH JOBFERRY_NODE_CACHE
    [ -d "$jf_node" ] || mkdir -m 700 "$jf_node"
    [ -O "$jf_node" ] && [ ! -h "$jf_node" ] || { jf_member=''; return; }
    for jf_pause in 0.05 0.2 1 1 1 1 ''; do
        # By the last try, whoever was making or removing the folder has been killed.
        if { [ ! -d "$jf_shared" ] && mkdir "$jf_shared"; } || [ -z "$jf_pause" ]; then mkdir -p "$jf_shared/cache" "$jf_shared/tasks"; fi
        if printf '%s\n' "$JOBFERRY_SCRATCH" >"$jf_member"; then
            JOBFERRY_NODE_CACHE=$jf_shared/cache
            jf_sweep
            return
        fi
        sleep "${jf_pause:-0}" || sleep 1
    done
    jf_member=''
} 2>/dev/null
