# Runs on the compute node, after a header that sets the jf_ values. Users' text is in files beside it.

if [ "$jf_position" ]; then
    jf_folder=${jf_files%/*}/$jf_position jf_key=${jf_key%.*}.$jf_position
    mkdir -m 700 "$jf_folder" 2>/dev/null
else
    jf_folder=$jf_files
fi
# Where there is no record, the scheduler's code stands for the command's. 255 means that none is known.
cd "$jf_folder" || exit 255

jf_hint() { true >"$jf_hints/$jf_key.$1.$jf_id"; } 2>/dev/null

# A link is whole or absent, on NFS too, where it can also succeed and report failure.
jf_take_claim() {
    jf_mine=claim.$jf_id.$$
    printf '%s\n' "$jf_id" >"$jf_mine" || return
    # shellcheck disable=SC3013 # -ef is in POSIX since 2024, and in every shell long before.
    ln "$jf_mine" claim 2>/dev/null || [ "$jf_mine" -ef claim ]
    jf_taken=$?
    [ $jf_taken = 0 ] && return
    rm -f "$jf_mine"
    [ "$jf_rerunnable" ] && [ "$(cat claim)" = "$jf_id" ] && rm -f exit
}

jf_is_given_up() { jf_refresh "${jf_tombstone%/*}"; [ -e "$jf_tombstone" ]; }

if [ -z "$jf_id" ] || ! jf_take_claim || jf_is_given_up; then
    echo "jobferry: this attempt was started by another job or given up, so this job does nothing" >&2
    exit 255
fi

# A full or read-only folder gets a minute to recover. A purged one does not come back.
jf_patiently() {
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do
        "$@" && return
        [ -e claim ] && sleep 5 || return
    done
    "$@"
}
jf_make_files() { printf %s "$jf_files" >files && true >remark && true >>stdout && true >>stderr; }
jf_patiently jf_make_files || exit 255

jf_child='' jf_early='' jf_interrupted='' jf_trapped=''
jf_handles_stops() { grep -qE '^SigCgt:.*([1-35-79-bd-f].|[89a-f])....$' "/proc/$jf_child/status"; } 2>/dev/null
jf_pass_on() {
    jf_trapped=1
    case " $jf_stop_signals " in *" $1 "*) jf_interrupted=$1 ;; esac
    # The command can be running before this shell has noted its pid.
    [ "$jf_child" ] || { jf_early="$jf_early $1"; return 0; }
    # One that stops the command could be passed on after the CONT that ends a suspension.
    case $1 in TSTP | TTIN | TTOU) jf_handles_stops || return 0 ;; esac
    kill -s "$1" "$jf_child" 2>/dev/null
}
# A scheduler can be asked to send any signal to the script. Only those for a shell's own faults are left out.
for jf_name in HUP INT QUIT TERM USR1 USR2 XCPU ABRT ALRM CONT IO PIPE PROF PWR SYS TRAP TSTP TTIN TTOU \
    URG VTALRM WINCH XFSZ 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 \
    61 62 63 64; do
    command trap "jf_pass_on $jf_name" "$jf_name" 2>/dev/null
done

jf_started=$(date +%s)
for jf_file in start-error warned staged-outputs; do [ ! -e $jf_file ] || rm -f $jf_file; done
jf_hint start
! command -v jf_on_start >/dev/null || jf_on_start
jf_join

# A shell of its own, so that the job's variables cannot disturb this one.
# shellcheck disable=SC2016
jf_launch=$jf_entering'
jf_errors=$1/start-error jf_files=$3 jf_position=$4 jf_opened=
jf_find() (
    case $1 in */*) [ -f "$1" ] && [ -x "$1" ]; exit ;; esac
    IFS=:
    set -f
    for jf_place in $PATH; do [ -f "${jf_place:-.}/$1" ] && [ -x "${jf_place:-.}/$1" ] && exit; done
    exit 1
)
jf_need() { jf_find "$1" || jf_fail 127 "there is no executable file $1"; }
jf_stage_in() {
    echo "staging: it was interrupted" >"$jf_errors"
    if [ -f "$1/staged-inputs" ]; then
        /bin/sh "$jf_files/staging" revisit_inputs "$jf_position" >/dev/null
    else
        /bin/sh "$jf_files/staging" inputs "$jf_position" >"$1/staged-inputs"
    fi
    read -r jf_first jf_rest <"$1/staged-inputs"
    [ "$jf_first" = staged ] || jf_fail 255 "staging: ${jf_rest:-it left no report; see the file stderr}"
    true >"$jf_errors"
}
# The first task to start leaves its id in a link, which is whole or absent, and all tasks take that one.
jf_array_id() (
    PATH=/usr/bin:/bin:$PATH
    [ -h "$1" ] || { mkdir -p "${1%/*}"; ln -s "$2" "$1"; true <"${1%/*}/"; } 2>/dev/null
    exec readlink "$1"
)
jf_functions() {
    [ "$BASH_VERSION" ] && [ -f "$jf_files/login-functions" ] || return 0
    shopt -s extglob
    . "$jf_files/login-functions"
    shopt -u extglob
}
jf_prologue() {
    # It stays there unless the command is reached, even if the prologue calls `exit 0`.
    echo "the prologue of its backend failed; see the file stderr" >"$jf_errors"
    eval "$1" || exit
    set +Ceu
    true >"$jf_errors"
}
[ "$JOBFERRY_SCRATCH" ] || jf_fail 255 "cannot make a scratch folder in ${TMPDIR:-/tmp}"
[ ! -f "$jf_files/login-env" ] || . "$jf_files/login-env"
[ -r "$jf_files/$2" ] || jf_fail 255 "its files have been removed"
. "$jf_files/$2"
'
jf_shell=/bin/sh
# Only bash hands functions such as `module` on.
[ -z "$jf_prefers_bash" ] && [ ! -f "$jf_files/login-functions" ] || jf_shell=$(command -v bash || echo /bin/sh)
# `&` makes a command ignore INT and QUIT. bash undoes that with `trap`, and dash needs env's help.
# By its path, since busybox would take its own env, which cannot.
jf_reset=''
/usr/bin/env --default-signal=INT >/dev/null 2>&1 && jf_reset='/usr/bin/env --default-signal=INT,QUIT'
exec 8>remark
jf_early=$jf_interrupted
(
    trap - INT QUIT
    exec $jf_reset "$jf_shell" -c "$jf_launch" jobferry "$jf_folder" command "$jf_files" "$jf_position" \
        </dev/null >>stdout 2>>stderr 8>&-
) &
jf_child=$!
for jf_name in $jf_early; do jf_pass_on "$jf_name"; done
jf_timer=''
if [ "$jf_warn_after" ]; then
    jf_warn "$jf_child" warned &
    jf_timer=$!
fi

# A trap ends `wait` early. The shell's remark on a killed child tells a signal from `exit 137`.
while :; do
    jf_trapped=''
    wait "$jf_child" 2>&8
    jf_code=$?
    [ "$jf_trapped" ] && [ $jf_code -gt 128 ] || break
    kill -0 "$jf_child" 2>/dev/null && continue
    # The child ended as the signal came. 127 means that the first `wait` had already collected it.
    wait "$jf_child" 2>&8
    jf_status=$?
    [ $jf_status = 127 ] || jf_code=$jf_status
    break
done
jf_child=''
trap '' HUP INT QUIT TERM USR1 USR2 XCPU
[ -z "$jf_timer" ] || kill "$jf_timer" 2>/dev/null
# Merged streams reach the log through a pipe, which a stray process can keep open.
jf_waits=0
while [ -p "$JOBFERRY_SCRATCH/output.pipe" ] && [ $((jf_waits += 1)) -le 50 ]; do sleep 0.1; done

# Only a cgroup that is named for the job measures the job alone. Slurm 26.05 names it by the job's SLUID.
# jf_memory_file V1 V2: prints that cgroup's file, which has a name under each version of cgroups.
jf_memory_file() {
    while IFS=: read -r _ jf_controllers jf_path; do
        for jf_cgroup in "job_$jf_plain_id" "job.$jf_plain_id" $SLURM_JOB_SLUID ''; do
            case $jf_path/ in */"$jf_cgroup"/*) break ;; esac
        done
        [ "$jf_cgroup" ] || continue
        jf_path=$jf_path/
        jf_path=${jf_path%%/"$jf_cgroup"/*}/$jf_cgroup
        case $jf_controllers in
        memory) jf_path=/sys/fs/cgroup/memory$jf_path/memory.$1 ;;
        '') jf_path=/sys/fs/cgroup$jf_path/memory.$2 ;;
        *) continue ;;
        esac
        while read -r jf_line; do echo "$jf_line"; done <"$jf_path"
    done </proc/self/cgroup
} 2>/dev/null

# Slurm's verdict on a job leaves out its steps. Cgroup v2 counts their kills, and under v1 only srun tells.
jf_step_ran_out_of_memory() {
    [ "$SLURM_JOB_ID" ] || return
    case $(jf_memory_file oom_control events) in *'oom_kill '[1-9]*) return 0 ;; esac
    [ -s stderr ] || [ -s stderr.file ] || [ -s stdout.file ] || return
    tail -q -c 1048576 stderr stderr.file stdout.file |
        grep -aqE "error: Detected [0-9]+ oom.kill event.* in (StepId=|step )$SLURM_JOB_ID\\."
} 2>/dev/null

[ "$jf_code" != 0 ] || [ ! -s start-error ] || jf_code=255
jf_signal=''
if [ "$jf_code" -gt 128 ]; then
    jf_name=$(kill -l "$jf_code" 2>/dev/null)
    if [ -s remark ] || [ "$jf_name" = "$jf_interrupted" ]; then jf_signal=$jf_name; fi
fi
exec 8>&-
jf_finished=$(date +%s)
jf_record() {
    printf '%s\n' "jobferry-exit 1" "id $jf_id" "code $jf_code" "signal $jf_signal" \
        "interrupted $jf_interrupted" "started $jf_started" "finished $jf_finished" \
        "memory $(jf_memory_file max_usage_in_bytes peak)"
    [ ! -s start-error ] || printf 'error %s\n' "$(head -n 1 start-error | cut -c 1-400)"
    [ -s start-error ] || echo "outputs $jf_outputs"
    [ -z "$jf_new_folder" ] || echo new-folder 1
    [ ! -f warned ] || echo warned 1
    ! jf_step_ran_out_of_memory || echo oom 1
    times
    echo end
}
jf_write_record() {
    jf_record >exit.new && read -r jf_name _ <exit.new && [ "$jf_name" = jobferry-exit ] && mv -f exit.new exit
}
jf_patiently jf_write_record
[ ! -f "$jf_files/epilogue" ] || (
    trap - HUP INT QUIT TERM USR1 USR2 XCPU
    JOBFERRY_EXIT_CODE=$jf_code exec "$jf_shell" -c "$jf_launch" jobferry "$jf_folder" epilogue \
        "$jf_files" "$jf_position"
) </dev/null >>stdout 2>>stderr
# The scheduler's own processes share the group, but are this script's elders or siblings.
[ -z "$jf_ends_strays" ] || {
    # shellcheck disable=SC2046 # A list of pids.
    kill -s KILL $(cat /proc/$$/stat /proc/[0-9]*/stat | awk '
        { pid = $1; sub(/.*\) /, "") }
        NR == 1 { parent = $2; group = $3; born = $20 }
        $3 == group && $20 > born && $2 != parent { print pid }')
} 2>/dev/null
if [ "$jf_outputs" = Node ] && [ ! -s start-error ]; then
    /bin/sh "$jf_files/staging" outputs "$jf_position" </dev/null >staged.new 2>>stderr
    mv -f staged.new staged-outputs
fi
# An array's tasks are many, so theirs leave no empty files.
set -- remark "$jf_mine"
[ -z "$jf_position" ] || for jf_file in stdout stderr start-error "$jf_files/scheduler.$SLURM_JOB_ID.out"; do
    [ -s "$jf_file" ] || set -- "$@" "$jf_file"
done
rm -f "$@"
if [ "$jf_member" ]; then jf_leave "$jf_member"; elif [ "$JOBFERRY_SCRATCH" ]; then rm -rf "$JOBFERRY_SCRATCH"; fi
jf_hint end

case " $jf_hidden_codes " in *" $jf_code "*) [ -e exit ] && exit 1 || exit 255 ;; esac
exit "$jf_code"
