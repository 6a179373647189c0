# One slot of an allocation. It claims a chunk of a batch's tasks, runs them in turn, and notes them in the
# allocation's records, which pack/records.py describes. A task costs one process, and all else is done for
# the whole chunk. It needs worker.sh and entering.sh, and each batch's job.sh defines jf_launch.
# It ends with 0 when the queue is empty, with 3 when the allocation's time is up, and otherwise with 1.

jf_nl='
'
jf_largest_chunk=128

jf_need() {
    case $1 in */*) [ -f "$1" ] && [ -x "$1" ] ;; *) command -v -- "$1" >/dev/null ;; esac ||
        jf_fail 127 "there is no executable file $1"
}
# It overwrites in place, since ext4 writes a truncated file to the disk at once.
jf_show() { echo "$*" 1<>"$jf_local/slot.$jf_number"; }

# Without a time limit, the longest task so far stands for the next.
jf_has_time() { jf_tell_time; [ $((jf_now + (jf_limit ? jf_limit : jf_longest))) -le "$jf_end" ]; }

jf_enter_batch() {
    jf_refresh "$jf_job" "$jf_queue"
    set -- "$jf_queue"/*.jf*
    [ -e "$1" ] || return
    jf_entry=$1 jf_batch=${1##*.} jf_files=$jf_job/${1##*.}
    { cd "$jf_files" && [ -r job.sh ]; } || { rm -f "$jf_entry"; exit 1; }
    . ./job.sh
    true >>"records.$jf_self" && true >>"$jf_local/at.$jf_batch" || exit 1
    [ -z "$jf_is_last" ] || true >"$jf_local/last"
}

# A claim is a link to a file with its size, so it is whole or absent, and takes no inode.
jf_claim() {
    read -r jf_first <"$jf_local/at.$jf_batch"
    jf_first=${jf_first:-0} jf_mine=claims/by.$jf_self.$jf_number.$jf_size
    while [ "$jf_first" -lt "$jf_count" ]; do
        if [ ! -e "claims/$jf_first" ]; then
            [ -s "$jf_mine" ] || echo "$jf_size $jf_self" >"$jf_mine" || exit 1
            # shellcheck disable=SC3013
            if ln "$jf_mine" "claims/$jf_first" 2>/dev/null || { jf_refresh claims; [ "$jf_mine" -ef "claims/$jf_first" ]; }; then
                echo $((jf_first + jf_size)) 1<>"$jf_local/at.$jf_batch"
                jf_last=$((jf_first + jf_size < jf_count ? jf_first + jf_size - 1 : jf_count - 1))
                return 0
            fi
        fi
        read -r jf_taken _ <"claims/$jf_first" && [ "$jf_taken" -gt 0 ] || exit 1
        jf_first=$((jf_first + jf_taken))
    done
    rm -f "$jf_entry" || exit 1
    return 1
}

# Each line of the file `tasks` has a folder's name, a slash, and the code that sets the task's variables.
jf_run_chunk() {
    IFS=$jf_nl
    set -f
    # shellcheck disable=SC2046 # A word for each line.
    set -- $(sed -n "$((jf_first + 1)),$((jf_last + 1))p; $((jf_last + 1))q" tasks)
    set +f
    unset IFS
    [ $# = $((jf_last - jf_first + 1)) ] || exit 1
    jf_position=$jf_first jf_positions='' jf_ran='' jf_done=' ' jf_chunk_began=$jf_now jf_chunk_centis=$jf_centis
    for jf_line; do jf_positions="$jf_positions $jf_position" jf_position=$((jf_position + 1)); done
    jf_make_folders "$@"
    exec 4>>"records.$jf_self"
    jf_position=$jf_first
    for jf_line; do
        if [ -z "$jf_stop" ] && jf_has_time; then jf_run_task; else echo "R $jf_position" >&4; fi
        jf_position=$((jf_position + 1))
    done
    jf_show "$jf_batch" 0 0 0 0 0 0
    exec 4>&-
    jf_tell_time
    jf_took=$((jf_centis - jf_chunk_centis))
    # Once a task's empty log has gone, only the records show that it has started.
    sync "records.$jf_self" || [ "$jf_stop" ] || exit 1
    [ "$jf_stop" ] || jf_tidy "$@"
    jf_size=$((jf_took > 200 ? 1 : jf_took > 50 || jf_size == jf_largest_chunk ? jf_size : jf_size * 2))
}

jf_make_folders() {
    for jf_line; do
        shift
        [ -z "${jf_line%%/*}" ] || set -- "$@" "$jf_run_folder/${jf_line%%/*}"
    done
    # shellcheck disable=SC2086 # A list of numbers.
    mkdir -p $jf_positions "$@" 2>/dev/null
}

# Removes the logs and the folders that are empty. After a slow chunk, another attempt may be using a working
# folder already.
jf_tidy() {
    jf_empty='' jf_position=$jf_first
    for jf_task in $jf_ran; do
        [ -s "$jf_task/stdout" ] || jf_empty="$jf_empty $jf_task/stdout"
        [ -s "$jf_task/stderr" ] || jf_empty="$jf_empty $jf_task/stderr"
        [ -z "$jf_outputs" ] || [ "$jf_has_results" ] || jf_empty="$jf_empty $jf_task/staged-outputs"
    done
    for jf_line; do
        shift
        if [ "${jf_line%%/*}" ] && { [ "$jf_took" -le 200 ] || [ "$jf_position" = "$jf_last" ]; }; then
            case $jf_done in *" $jf_position "*) set -- "$@" "$jf_run_folder/${jf_line%%/*}" ;; esac
        fi
        jf_position=$((jf_position + 1))
    done
    # shellcheck disable=SC2086 # Only digits and fixed names.
    { rm -f $jf_empty; rmdir $jf_positions "$@"; } 2>/dev/null
}

jf_run_task() {
    set -C
    # A task that has been sealed is left out.
    { true >"$jf_position/stdout"; } 2>/dev/null || { set +C; jf_refresh "$jf_position"; [ -d "$jf_position/stdout" ] || exit 1; return; }
    set +C
    jf_began=$jf_now jf_ran="$jf_ran $jf_position" jf_continued='' jf_code=0 jf_text=''
    echo "S $jf_position" >&4
    jf_show "$jf_batch" "$jf_position" "$jf_last" "$jf_began" "$jf_chunk_began" "$jf_limit" "$jf_warning"
    [ -z "$jf_inputs" ] || jf_stage_in
    [ "$jf_code" != 0 ] || [ "$jf_stop" ] || (
        exec </dev/null >>"$jf_position/stdout" 2>>"$jf_position/stderr" 4>&-
        jf_errors=$jf_files/$jf_position/start-error jf_opened='' PATH=$jf_path
        jf_enter "$jf_run_folder/${jf_line%%/*}"
        eval "${jf_line#*/}"
        jf_launch "$@"
    ) || jf_code=$?
    jf_flags='' jf_signal=- jf_reported=''
    [ "$jf_code" = 0 ] && [ -z "$jf_continued" ] || jf_explain
    [ -z "$jf_counter" ] || jf_judge_memory
    [ "$jf_limit" = 0 ] || jf_judge_time
    jf_interrupted=$jf_stop
    if [ "$jf_outputs" ] && [ -z "$jf_text" ]; then jf_stage_out; fi
    if [ "$jf_code$jf_flags$jf_interrupted$jf_outputs" = 0 ]; then
        jf_result="E $jf_position"
    else
        jf_result="X $jf_position $jf_code $jf_signal ${jf_interrupted:--} -$jf_flags$jf_reported $jf_text"
    fi
    if [ "$jf_code$jf_flags$jf_interrupted" = 0 ]; then jf_done="$jf_done$jf_position "; else jf_note_failure; fi
    jf_patiently printf '%s .\n' "$jf_result" >&4 || exit 1
    [ "$jf_limit" != 0 ] || jf_note_duration
    set -- "$JOBFERRY_SCRATCH"/* "$JOBFERRY_SCRATCH"/.[!.]* "$JOBFERRY_SCRATCH"/..?*
    if [ $# != 3 ] || [ -e "$1" ] || [ -e "$2" ] || [ -e "$3" ] || [ ! -d "$JOBFERRY_SCRATCH" ]; then jf_new_scratch; fi
}

# A full disk gets a minute to recover. A line that was cut off must not run into the next.
jf_patiently() {
    "$@" && return
    for _ in 1 2 3 4 5 6 7 8 9 10 11 12; do sleep 5 && echo && "$@" && return; done
    return 1
}

jf_note_failure() { [ -z "$jf_may_retry" ] || true >"$jf_local/again"; }

jf_note_duration() {
    jf_tell_time
    [ $((jf_now - jf_began)) -gt "$jf_longest" ] || return 0
    jf_longest=$((jf_now - jf_began))
    echo $jf_longest 1<>"$jf_local/longest"
}

jf_new_scratch() {
    rm -rf "$JOBFERRY_SCRATCH" 2>/dev/null
    JOBFERRY_SCRATCH=$(mktemp -d "$jf_local/scratch.XXXXXX") || exit 1
    # Schedulers give each job a folder of its own in these, and scripts count on that.
    for jf_name in $jf_folder_variables; do eval "[ -z \"\$$jf_name\" ] || $jf_name=\$JOBFERRY_SCRATCH"; done
}

jf_stage_in() {
    /bin/sh "$jf_files/staging" inputs "$jf_position" '' </dev/null >"$jf_local/report.$jf_number" 2>>"$jf_position/stderr" 4>&-
    read -r jf_word jf_rest <"$jf_local/report.$jf_number"
    [ "$jf_word" = staged ] || jf_code=255 jf_text="staging: ${jf_rest:-it left no report; see the file stderr}"
}

jf_stage_out() {
    jf_word=1 jf_reported=o
    [ "$jf_code$jf_flags$jf_interrupted" = 0 ] || jf_word=''
    /bin/sh "$jf_files/staging" outputs "$jf_position" "$jf_word" </dev/null >"$jf_position/staged-outputs" \
        2>>"$jf_position/stderr" 4>&- || jf_note_failure
    while IFS= read -r jf_rest; do jf_text="$jf_text$jf_rest$jf_separator"; done <"$jf_position/staged-outputs"
}

# Finds out why the command has failed. The shell's remark on a killed child tells a signal from `exit 137`.
jf_explain() {
    # A scheduler that ends the allocation may reach the task a moment before this shell. Slurm sends CONT first.
    [ "$jf_stop" ] || case $jf_code.$jf_continued in 129.* | 130.* | 143.* | *.1) sleep 1 ;; esac
    [ ! -s "$jf_position/start-error" ] || read -r jf_text <"$jf_position/start-error"
    [ "$jf_code" -gt 128 ] && [ -s "$jf_local/remark.$jf_number" ] || return 0
    jf_signal=$(kill -l "$jf_code" 2>/dev/null) || jf_signal=-
    true >"$jf_local/remark.$jf_number"
}

jf_judge_time() {
    [ "$jf_warning" = 0 ] || [ ! -e "$jf_local/warned.$jf_batch.$jf_position" ] || jf_flags=${jf_flags}w
    [ -e "$jf_local/late.$jf_batch.$jf_position" ] || return 0
    jf_flags=${jf_flags}t
    read -r jf_rest <"$jf_local/late.$jf_batch.$jf_position"
    # shellcheck disable=SC2086 # A list of pids.
    kill -s KILL $jf_rest 2>/dev/null
}

jf_count_kills() {
    while read -r jf_word jf_rest; do [ "$jf_word" != oom_kill ] || { jf_kills=$jf_rest; return; }; done <"$jf_counter"
}

# The kernel counts its kills only for the whole allocation. A task that was killed itself answers for one.
# A kill that no task answers for may have hit a child of any task that ran at the time.
jf_judge_memory() {
    jf_kill=$jf_kills
    jf_count_kills
    [ "$jf_kill" = "$jf_kills" ] || [ "$jf_code" = 137 ] || sleep 1
    while [ "$jf_kill" -lt "$jf_kills" ]; do
        jf_kill=$((jf_kill + 1))
        [ ! -e "$jf_local/kill.$jf_kill" ] || continue
        [ "$jf_code" != 137 ] || mkdir "$jf_local/kill.$jf_kill" 2>/dev/null || continue
        jf_flags=${jf_flags}m
        break
    done
}

# Each slot gets its own of the allocation's GPUs. ROCm numbers the others within its own variable's choice.
jf_share_gpus() {
    if [ -e /dev/kfd ] && [ "$ROCR_VISIBLE_DEVICES" ]; then
        unset CUDA_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL
    elif [ -z "$CUDA_VISIBLE_DEVICES" ]; then
        CUDA_VISIBLE_DEVICES=$(seq -s , 0 $((jf_slots * jf_gpus - 1)))
        export CUDA_VISIBLE_DEVICES
    fi
    for jf_name in CUDA_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES GPU_DEVICE_ORDINAL ZE_AFFINITY_MASK SLURM_JOB_GPUS; do
        eval "jf_rest=\$$jf_name"
        [ "$jf_rest" ] || continue
        jf_rest=$(echo "$jf_rest," | cut -d , -f "$((jf_number * jf_gpus + 1))-$(((jf_number + 1) * jf_gpus))")
        eval "$jf_name=\${jf_rest%,}"
    done
}

# jf_slot NUMBER ALLOCATION END PATH COUNTER
jf_slot() {
    jf_number=$1 jf_self=$2 jf_end=$3 jf_path=$4 jf_counter=$5 jf_local=$JOBFERRY_SCRATCH JOBFERRY_SCRATCH=''
    jf_stop='' jf_batch='' jf_size=1 jf_kills=0 jf_longest=0 jf_separator=$(printf '\r')
    trap 'jf_status=$?; jf_show ended $jf_status; kill -s URG $PPID; exit $jf_status' EXIT
    trap 'jf_continued=1' CONT
    for jf_name in $jf_stop_signals; do
        # shellcheck disable=SC2064
        trap "jf_stop=$jf_name" "$jf_name"
    done
    exec 2>>"$jf_local/remark.$jf_number"
    [ ! -s "$jf_local/longest" ] || read -r jf_longest <"$jf_local/longest"
    [ "$jf_gpus" = 0 ] || [ "$jf_slots" = 1 ] || jf_share_gpus
    [ -z "$jf_counter" ] || jf_count_kills
    jf_new_scratch
    until [ "$jf_stop" ]; do
        [ "$jf_batch" ] || jf_enter_batch || { rmdir "$JOBFERRY_SCRATCH"; exit 0; }
        jf_has_time || exit 3
        jf_claim || { jf_batch=''; continue; }
        true >>"$jf_local/ran"
        jf_run_chunk
    done
    exit 1
}
