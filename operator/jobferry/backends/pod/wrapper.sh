# Runs in a pod in the command's place, after a header: sh -c THIS jobferry PROLOGUE EPILOGUE COMMAND...

jf_prologue=$1 jf_epilogue=$2 jf_folder=$PWD
shift 2

jf_eval() { eval "$1"; }
jf_else() { echo "jobferry: $1" >/dev/termination-log; }
jf_writable() {
    jf_else "cannot write the file $1"
    case $1 in ?*/*) mkdir -p -- "${1%/*}" ;; esac
    case " $jf_replaced " in *" $2 "*) true >"$1" ;; esac
}
jf_start() {
    # It stays there unless the command is reached, even if the prologue calls `exit 0`.
    jf_else "the backend's prologue failed; see the pod's log"
    jf_eval "$jf_prologue" || exit
    set +eu
    cd "$jf_folder" || exit
    jf_else "there is no executable file $1"
    command -v -- "$1" >/dev/null || exit 127
    [ -z "$jf_stdin" ] || { jf_else "cannot read the file $jf_stdin" && exec <"$jf_stdin"; }
    [ -z "$jf_stdout" ] || { jf_writable "$jf_stdout" stdout; exec >>"$jf_stdout"; }
    [ -z "$jf_stderr" ] || { jf_writable "$jf_stderr" stderr; exec 2>>"$jf_stderr"; }
    true >/dev/termination-log
    exec $jf_reset "$@"
}
jf_arm() { [ -z "$jf_warn_after" ] || (jf_warn "$1" /dev/termination-log &); }
jf_reset=''
[ "$jf_epilogue" ] || { jf_arm $$; jf_start "$@"; }

# `&` makes a command ignore INT and QUIT. bash undoes that with `trap`, and dash needs env's help.
[ -z "$jf_warn_after" ] || ! /usr/bin/env --default-signal=INT true 2>/dev/null ||
    jf_reset='/usr/bin/env --default-signal=INT,QUIT'
# The command can be running before this shell has noted its pid.
jf_early=''
trap jf_early=1 TERM
{ trap - INT QUIT; jf_start "$@"; } &
jf_child=$!
trap 'kill $jf_child; jf_trapped=1' TERM
[ -z "$jf_early" ] || kill $jf_child
jf_arm $jf_child
# A trap ends `wait` early.
while :; do
    jf_trapped=''
    wait $jf_child
    jf_code=$?
    [ "$jf_trapped" ] && [ $jf_code -gt 128 ] || break
done
(
    export JOBFERRY_EXIT_CODE="$jf_code"
    eval "$jf_epilogue"
)
exit "$jf_code"
