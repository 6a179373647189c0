# A scheduler for one Linux host, with no daemon: sh host.sh COMMAND [ARGUMENT...]
#
# jobs/ID is a line: id name state cpus memory seconds boot code. ID.folder leads to the job's folder.
# A running job's supervisor holds the lock ID.alive, so no pid is stored, and none can mislead.
# The caller of any command but `supervise` holds the lock that guards these files.

case $0 in /*) self=$0 ;; *) self=$PWD/$0 ;; esac
spool=${self%/*}
submitted_from=$PWD
cd "$spool/jobs" || exit
read -r this_boot </proc/sys/kernel/random/boot_id || exit
# Seconds between TERM and KILL.
grace=10

load() { read -r id name state cpus memory seconds boot code <"$1"; }
save() { echo "$id $name $state $cpus $memory $seconds $boot $code" >"$id.new" && mv -f "$id.new" "$id"; }
lock() { command -p flock "$@"; }
mebibytes() { awk -v field="$1:" '$1 == field { print int($2 / 1024) }' /proc/meminfo; }
# xargs, since there can be more than a command line holds. Ids grow, so this is the order of submission.
# shellcheck disable=SC2010 # The names are numbers.
records() { ls | grep -v '\.' | sort -n | xargs -r cat; }
ids_in() { records | awk -v state="$1" '$3 == state { print $1 }'; }

# The job's processes: those with its mark in their environment, in its session or noted earlier, and their
# descendants. With an argument, each comes with its start time, which tells it from a later one of its pid.
# shellcheck disable=SC2046,SC2086,SC2116 # echo joins the pids on one line.
members() {
    marked=$(grep -lzx -F "JOBFERRY_HOST_JOB=$name.$id" /proc/[0-9]*/environ 2>/dev/null | cut -d/ -f3)
    cat /proc/[0-9]*/stat 2>/dev/null | awk -v dated="$1" -v session="${session:--1}" \
        -v known="$(echo $marked $(cat "$id.noted" 2>/dev/null))" '
        BEGIN { for (i = split(known, words); i; i--) ours[words[i]] = 1 }
        { pid = $1; sub(/.*\) /, "") }
        $1 != "Z" {
            parent[pid] = $2
            born[pid] = pid ":" $20
            if ($4 == session || pid in ours || born[pid] in ours) member[pid] = 1
        }
        END {
            do {
                grew = 0
                for (pid in parent) if (!(pid in member) && parent[pid] in member) member[pid] = grew = 1
            } while (grew)
            for (pid in member) print (dated ? born[pid] : pid)
        }'
}

kill_all() {
    for _ in 1 2 3 4 5; do
        pids=$(members)
        [ "$pids" ] || return 0
        # shellcheck disable=SC2086 # A list of pids.
        kill -s KILL $pids 2>/dev/null
    done
}

# Shared pages count once, and the page cache does not count.
used_memory() {
    for pid in $(members); do echo "/proc/$pid/smaps_rollup"; done | xargs -r cat 2>/dev/null |
        awk '$1 == "Pss:" { sum += $2 } $1 == "Pss_File:" { sum -= $2 } END { print int(sum / 1024) }'
}

uptime_seconds() { read -r up _ </proc/uptime && echo "${up%.*}"; }

watch() {
    deadline=$(($(uptime_seconds) + seconds))
    while sleep 1 && [ ! -e "$id.ended" ]; do
        if [ -e "$id.cancel" ]; then
            verdict=CANCELLED
        elif [ "$seconds" != 0 ] && [ "$(uptime_seconds)" -gt $deadline ]; then
            verdict=TIMEOUT
        elif [ "$memory" != 0 ] && [ "$(used_memory)" -gt "$memory" ]; then
            verdict=OUT_OF_MEMORY
        else
            continue
        fi
        echo "$verdict" >"$id.verdict"
        # A child that has left the session and the mark behind is lost once its parent ends.
        members dated >"$id.noted"
        # The job script comes first, so that it knows why the command ends.
        kill -s TERM "$session"
        sleep 0.2
        # shellcheck disable=SC2046 # A list of pids.
        kill -s TERM $(members)
        left=$grace
        while [ $left -gt 0 ] && [ ! -e "$id.ended" ]; do sleep 1 && left=$((left - 1)); done
        [ -e "$id.ended" ] || kill_all
        return
    done
}

supervise() {
    load "$1" || exit
    # `&` would leave the job deaf to these.
    reset=''
    env --default-signal true && reset='env --default-signal'
    # This may descend from another backend's login, whose variables are not the job's.
    $reset env -i "PATH=$(getconf PATH)" "JOBFERRY_HOST_JOB=$name.$id" "JOBFERRY_HOST_ID=$id" \
        setsid /bin/sh "$PWD/$id.folder/job.sh" >"$id.folder/scheduler.$id.out" 2>&1 9>&- &
    session=$!
    watch 9>&- &
    wait $session
    code=$?
    true >"$id.ended"
    exec 8>>"$spool/lock"
    kill_all
    lock 8
    state=EXITED
    [ ! -s "$id.verdict" ] || read -r state <"$id.verdict"
    save
    session=''
    exec 9>&-
    dispatch
}

start() {
    state=RUNNING boot=$this_boot
    {
        lock 9 && save && { setsid sh "$self" supervise "$id" </dev/null >/dev/null 2>&1 8>&- & }
    } 9>>"$id.alive"
}

# Starts jobs in order while they fit, so that small ones cannot starve a large one.
dispatch() {
    read -r free_cpus free_memory <"$spool/size"
    busy=''
    for id in $(ids_in RUNNING); do
        load "$id"
        if [ "$boot" != "$this_boot" ]; then
            state=REBOOTED && save
        elif lock -n "$id.alive" true; then
            kill_all
            state=ABANDONED && save
        else
            free_cpus=$((free_cpus - cpus)) free_memory=$((free_memory - memory)) busy=1
        fi
    done
    available=$(mebibytes MemAvailable)
    why=''
    for id in $(ids_in QUEUED); do
        load "$id"
        [ "$cpus" -le "$free_cpus" ] || why="CPUs"
        [ "$memory" -le "$free_memory" ] && [ "$memory" -le "$available" ] || why="memory"
        # The backend's size can shrink below a queued job's.
        if [ "$why" ] && [ -z "$busy" ] && [ "$memory" -le "$available" ]; then why=''; fi
        [ -z "$why" ] || break
        start || break
        free_cpus=$((free_cpus - cpus)) free_memory=$((free_memory - memory)) busy=1
        available=$((available - memory))
    done
}

submit() {
    name=$1 cpus=$2 memory=$3 seconds=$4 state=QUEUED boot=- code=-
    read -r all_cpus all_memory <"$spool/size" || exit
    [ "$cpus" -le "$all_cpus" ] || { echo "too large: the host offers $all_cpus CPUs" && exit 1; }
    [ "$memory" -le "$all_memory" ] || { echo "too large: the host offers ${all_memory}Mi of memory" && exit 1; }
    id=$(($(cat "$spool/last-id" 2>/dev/null) + 1))
    while [ -h "$id.folder" ]; do id=$((id + 1)); done
    echo $id >"$spool/last-id" && ln -s "$submitted_from" "$id.folder" && save || exit
    echo "submitted $id"
    dispatch
}

list() {
    dispatch
    echo "jobs $why"
    records && echo end
}

cancel() {
    for id; do
        load "$id" || continue
        case $state in
        QUEUED) state=CANCELLED && save ;;
        RUNNING) true >"$id.cancel" ;;
        esac
    done
    dispatch
}

# Sets the size, where 0 means the host's own, and forgets the jobs that ended over a day ago.
prepare() {
    command -v setsid >/dev/null || { echo "setsid: not found" && exit 127; }
    [ "$1" != 0 ] || set -- "$(OMP_NUM_THREADS='' nproc)" "$2"
    [ "$2" != 0 ] || set -- "$1" "$(mebibytes MemTotal)"
    echo "$1 $2" >"$spool/size.new" && mv -f "$spool/size.new" "$spool/size" || exit
    # shellcheck disable=SC2044 # The names are numbers.
    for old in $(find . -type f ! -name '*.*' -mtime +0); do
        load "$old" && [ "$state" != QUEUED ] && [ "$state" != RUNNING ] && rm -f "$id" "$id".*
    done
    echo "version $(uname -sr)"
}

capacity() {
    records | awk -v all="$(cut -d' ' -f1 "$spool/size")" '
        $3 == "RUNNING" { used += $4 } END { print "cpus", all, (all > used ? all - used : 0) }'
}

"$@"
