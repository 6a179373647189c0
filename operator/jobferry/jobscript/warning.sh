# Warns the command $1 after $jf_warn_after seconds, and says so in the file $2. TERM calls it off.
# A command with no handler would only die, so the topmost processes below it that have one are told instead.
jf_warn() {
    trap '' HUP USR1 USR2 XCPU
    trap 'kill $! 2>/dev/null; exit' TERM
    sleep "$jf_warn_after" &
    wait $! || exit
    kill -0 "$1" || exit
    echo jobferry-warned >"$2"
    if [ "$jf_warn_target" = Script ] && jf_handles "$1"; then kill -s "$jf_warn_signal" "$1"; exit; fi
    read -r jf_timer _ </proc/self/stat
    jf_family=" $1 " jf_known='' jf_handlers='' jf_steps='' jf_sruns=''
    while [ "$jf_family" != "$jf_known" ]; do
        jf_known=$jf_family
        for jf_stat in /proc/[0-9]*/stat; do
            read -r jf_line <"$jf_stat" || continue
            jf_pid=${jf_line%% *} jf_parent=${jf_line##*) ? }
            case "$jf_family$jf_handlers $jf_timer " in *" $jf_pid "*) continue ;; esac
            case $jf_family in *" ${jf_parent%% *} "*) ;; *) continue ;; esac
            # srun takes some signals for itself, so its tasks get theirs from Slurm.
            case $jf_line in "$jf_pid (srun) "*) jf_steps=$jf_warn_remote jf_sruns="$jf_sruns $jf_pid" && continue ;; esac
            if [ "$jf_warn_target" = Script ] && jf_handles "$jf_pid"; then
                jf_handlers="$jf_handlers $jf_pid"
            else
                jf_family="$jf_family$jf_pid "
            fi
        done
    done
    if [ "$jf_warn_target" = Tasks ]; then jf_steps=$jf_warn_remote jf_handlers=${jf_family# "$1"}; fi
    [ "$jf_warn_target" = Tasks ] || [ "$jf_steps$jf_handlers" ] || jf_handlers=$1
    eval "$jf_steps"
    # shellcheck disable=SC2086 # A list of pids.
    kill -s "$jf_warn_signal" $jf_handlers
} >/dev/null 2>&1

# jf_handles PID: whether the process has a handler of its own for the warning.
jf_handles() {
    jf_caught=0
    while read -r jf_field jf_value; do
        [ "$jf_field" != SigCgt: ] || jf_caught=$((0x${jf_value#????????}))
    done <"/proc/$1/status"
    [ $((jf_caught >> (jf_warn_number - 1) & 1)) = 1 ] || return
    case $(readlink "/proc/$1/exe") in */sh | */[bd]ash | */[kz]sh* | */busybox) ;; *) return 0 ;; esac
    # A shell catches INT by itself, and bash with an EXIT trap even SYS. Then only its script can tell.
    [ "$jf_warn_signal" != INT ] && [ $((jf_caught >> 30 & 1)) = 0 ] && return
    for jf_text in cmdline fd/255 fd/10; do
        [ ! -f "/proc/$1/$jf_text" ] || tr '\0' '\n' <"/proc/$1/$jf_text"
    done | grep -qiE "(^[^#]*trap .*|^ *[}'\"]+( +[A-Z0-9]+)*) +((SIG)?$jf_warn_signal|$jf_warn_number)([ ;]|\$)"
}
