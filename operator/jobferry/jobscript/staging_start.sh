# Begins an attempt's file `staging`, which is run as: staging inputs|outputs POSITION.
# A packed task has no exit record, and says in a third argument whether it has succeeded.
jf_files=${0%/*} jf_position=$2
[ ! -f "$jf_files/login-env" ] || . "$jf_files/login-env"
jf_fail() { printf 'error %s\nstaged\n' "$2"; exit 1; }
# The exit record says whether the command has succeeded. Opening its folder makes it visible on NFS.
jf_own=$jf_files jf_succeeded=''
[ -z "$jf_position" ] || jf_own=${jf_files%/*}/$jf_position
if [ $# = 3 ]; then
    jf_succeeded=$3
elif [ "$1" = outputs ] && true <"$jf_own/" && grep -qx 'code 0' "$jf_own/exit" &&
    ! grep -qE '^(interrupted .|warned |oom )' "$jf_own/exit"; then
    jf_succeeded=1
fi
