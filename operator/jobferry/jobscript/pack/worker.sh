# The command of an allocation. It keeps a process running for each slot while its queue has batches, holds
# their tasks to the time limit, and tells the operator of news. It needs sealing.sh, srun.sh and warning.sh.
# Its notes are in the node's scratch folder:
#   slot.N         what slot N does: BATCH POSITION LAST BEGAN CHUNK_BEGAN LIMIT WARNING, or `ended STATUS`
#   at.BATCH       a position that no claim is missing before
#   late.B.P       the task has passed its limit; it lists the processes that were told
#   last, again    the array's last batch has been reached, and yet further tasks may come

# Seconds between TERM and KILL, and those at an allocation's end that no task may count on.
jf_grace=10 jf_margin=15
# After so many seconds, the tasks of a chunk that wait behind a slow one go back to the operator.
jf_patience=3

jf_tell_time() { read -r jf_now _ </proc/uptime; jf_centis=${jf_now%.*}${jf_now#*.} jf_now=${jf_now%.*}; }
jf_hint() { true >"$jf_hints/$jf_self.news.0"; } 2>/dev/null

# jf_below PID...: prints the descendants of these processes, the children first.
jf_below() {
    cat /proc/[0-9]*/stat 2>/dev/null | awk -v roots="$*" '
        { pid = $1; sub(/.*\) /, ""); children[$2] = children[$2] " " pid }
        END {
            count = given = split(roots, line)
            for (at = 1; at <= count; at++) {
                for (n = split(children[line[at]], found); n; n--) line[++count] = found[n]
                if (at > given) printf "%s ", line[at]
            }
            print ""
        }'
}

# A task sees its own share in the scheduler's variables, since programs size themselves by those.
jf_narrow() {
    for jf_name in $jf_cpu_variables; do
        eval "[ \"\$$jf_name\" -gt $jf_cpus ] 2>/dev/null && $jf_name=$jf_cpus"
    done
    for jf_name in $jf_memory_variables; do
        eval "[ \"\$$jf_name\" -gt 0 ] 2>/dev/null && $jf_name=\$(($jf_name / jf_slots))"
    done
    # srun refuses two numbers of CPUs, and a step would take all the GPUs.
    unset SLURM_TRES_PER_TASK
    [ -z "$SLURM_JOB_ID" ] || [ "$jf_gpus" = 0 ] || export SLURM_GRES="gpu:$jf_gpus"
    [ -z "$SLURM_GPUS_ON_NODE" ] || SLURM_GPUS_ON_NODE=$jf_gpus
}

# Only a cgroup that is named for the job counts no other job's kills.
jf_find_kill_counter() {
    jf_counter=''
    while IFS=: read -r _ jf_controllers jf_cgroup; do
        for jf_name in "job_$jf_plain_id" "job.$jf_plain_id" $SLURM_JOB_SLUID; do
            case $jf_controllers:$jf_cgroup/ in
            memory:*/"$jf_name"/*) jf_file=/sys/fs/cgroup/memory$jf_cgroup/memory.oom_control ;;
            :*/"$jf_name"/*) jf_cgroup=$jf_cgroup/ jf_file=/sys/fs/cgroup${jf_cgroup%%/"$jf_name"/*}/$jf_name/memory.events ;;
            *) continue ;;
            esac
            [ ! -r "$jf_file" ] || jf_counter=$jf_file
        done
    done </proc/self/cgroup
}

# jf_is_still NUMBER: succeeds if the slot has not moved on, so that its processes are those of the same task.
jf_is_still() { read -r jf_again <"$jf_local/slot.$1" && [ "$jf_again" = "$jf_state" ]; }

# jf_watch NUMBER PID: looks after the task that a slot runs.
jf_watch() {
    # shellcheck disable=SC2086 # Words of our own.
    set -- "$1" "$2" $jf_state
    [ $# = 9 ] || return 0
    case "$jf_batches " in *" $3 "*) ;; *) jf_batches="$jf_batches $3" ;; esac
    jf_age=$((jf_now - $6)) jf_mark=$3.$4
    if [ "$4" -lt "$5" ] && [ $((jf_now - $7)) -gt "$jf_patience" ] && [ ! -e "$jf_local/back.$3.$5" ]; then
        true >"$jf_local/back.$3.$5" && true >"$jf_local/again"
        # shellcheck disable=SC2046 # A list of numbers.
        (cd "$jf_job/$3" && jf_seal_tasks $(seq $(($4 + 1)) "$5") | grep '^R' >>"records.$jf_self")
        jf_news=now
    fi
    if [ "$9" != 0 ] && [ "$jf_age" -ge "$9" ] && [ ! -e "$jf_local/warned.$jf_mark" ]; then
        jf_family=$(jf_below "$2")
        ! jf_is_still "$1" || { jf_warn_after=0 jf_warn "${jf_family%% *}" "$jf_local/warned.$jf_mark" & }
    fi
    [ "$8" != 0 ] && [ "$jf_age" -gt "$8" ] || return 0
    # shellcheck disable=SC2086 # A list of pids.
    if [ ! -e "$jf_local/late.$jf_mark" ]; then
        jf_family=$(jf_below "$2")
        ! jf_is_still "$1" || { echo "$jf_family" >"$jf_local/late.$jf_mark" && kill -s TERM $jf_family; }
    elif [ "$jf_age" -gt $(($8 + jf_grace)) ]; then
        jf_family=$(jf_below "$2")
        ! jf_is_still "$1" || kill -s KILL $jf_family
    fi 2>/dev/null
}

# jf_tend NUMBER: collects a slot that has ended, watches one that is busy, and starts one if there is work.
jf_tend() {
    eval "jf_pid=\${jf_pid_$1} jf_before=\${jf_state_$1}"
    if [ "$jf_pid" ]; then
        read -r jf_state <"$jf_local/slot.$1"
        if [ "${jf_state%% *}" = ended ] || ! kill -0 "$jf_pid" 2>/dev/null; then
            # The slot's own word, since a trap can make `wait` lose a status.
            wait "$jf_pid" 2>/dev/null
            read -r jf_state <"$jf_local/slot.$1"
            case $jf_state in 'ended 0') ;; 'ended 3') jf_closing=1 ;; *) jf_closing=1 jf_status=1 ;; esac
            jf_pid='' jf_news=${jf_news:-soon}
        else
            [ "$jf_state" = "$jf_before" ] || jf_news=${jf_news:-soon}
            # A line that was read while the slot wrote it can be a mixture.
            ! jf_is_still "$1" || jf_watch "$1" "$jf_pid"
        fi
    fi
    if [ -z "$jf_pid$jf_closing" ] && [ -e "$jf_entry" ]; then
        echo starting >"$jf_local/slot.$1" || { jf_closing=1 jf_status=1; return; }
        (
            trap - INT QUIT
            exec $jf_reset "${BASH:-/bin/sh}" "$jf_program" jf_slot "$1" "$jf_self" "$jf_end" "$jf_path" "$jf_counter"
        ) &
        jf_pid=$!
    fi
    eval "jf_pid_$1=\$jf_pid jf_state_$1=\$jf_state"
    [ -z "$jf_pid" ] || jf_busy="$jf_busy $jf_pid"
}

# The slots come first, so that each knows why its task ends.
jf_pass_on() {
    # shellcheck disable=SC2046,SC2086 # Lists of pids.
    [ -z "$jf_busy" ] || kill -s "$jf_stop" $jf_busy $(jf_below $jf_busy) 2>/dev/null
    jf_stop='' jf_closing=1 jf_status=1
}

# jf_work_off FOLDER POSITION BORN: BORN is the machine's uptime when the allocation began.
jf_work_off() {
    jf_program=$0 jf_self=$jf_token.$2 jf_end=$((${3%.*} + jf_span - jf_margin)) jf_local=$JOBFERRY_SCRATCH
    jf_path=$PATH PATH=/usr/bin:/bin:$PATH jf_reset='' jf_stop='' jf_closing='' jf_status=0 jf_news=''
    trap 'jf_trapped=1' URG
    for jf_name in $jf_stop_signals; do
        # shellcheck disable=SC2064
        trap "jf_trapped=1 jf_stop=$jf_name jf_closing=1" "$jf_name"
    done
    /usr/bin/env --default-signal=INT >/dev/null 2>&1 && jf_reset='/usr/bin/env --default-signal=INT,QUIT'
    jf_narrow
    jf_stand_in_for_srun
    jf_find_kill_counter
    jf_tell_time
    jf_granted=$((jf_now + ${SLURM_JOB_END_TIME:-9999999999} - $(date +%s) - jf_margin))
    [ "$jf_granted" -ge "$jf_end" ] || jf_end=$jf_granted
    jf_hinted=0 jf_last_busy=$jf_now jf_folder=$1
    while :; do
        jf_trapped=''
        jf_tell_time
        jf_refresh "$jf_job" "$jf_queue"
        set -- "$jf_queue"/*.jf*
        jf_entry=$1 jf_busy='' jf_batches='' jf_number=0
        while [ "$jf_number" -lt "$jf_slots" ]; do
            jf_tend $jf_number
            jf_number=$((jf_number + 1))
        done
        [ -z "$jf_stop" ] || jf_pass_on
        if [ "$jf_news" ] && { [ "$jf_news" = now ] || [ -z "$jf_busy" ] || [ $((jf_now - jf_hinted)) -ge "$jf_pace" ]; }; then
            # Closing a file is what makes NFS send it.
            for jf_batch in $jf_batches; do true >>"$jf_job/$jf_batch/records.$jf_self"; done
            jf_hint
            jf_news='' jf_hinted=$jf_now
        fi
        if [ "$jf_busy" ]; then
            jf_last_busy=$jf_now
        elif [ "$jf_closing" ] || { [ -e "$jf_local/last" ] && [ ! -e "$jf_local/again" ]; } ||
            [ $((jf_now - jf_last_busy)) -ge "${JOBFERRY_PACK_LINGER:-10}" ]; then
            break
        fi
        [ "$jf_trapped" ] || { sleep 1 & wait $! || kill $!; } 2>/dev/null
    done
    set -- "$jf_local"/at.*
    if [ "$jf_status" = 0 ] && [ "$jf_closing" ] && [ ! -e "$jf_local/ran" ]; then
        echo "it has too little time left for a task; raise spec.array.pack.timeLimit" >"$jf_folder/start-error"
    fi
    [ "$jf_status" = 0 ] && [ -e "$1" ] || exit $jf_status
    for jf_file; do echo closed >>"$jf_job/${jf_file##*/at.}/records.$jf_self"; done
}
