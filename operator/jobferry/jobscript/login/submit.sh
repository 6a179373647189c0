# Submits attempts, each at most once. It needs refresh.sh, caution.sh, journal.sh and on_login.sh.
# Without EPOCHSECONDS, as in dash, date gives the time.
# shellcheck disable=SC3028

# jf_begin SPENT HINTS: prepares a session. Whoever could write jobferry's own folders could swap a script.
jf_begin() {
    jf_umask=$(umask)
    umask go-w
    jf_refresh "$1"
    mkdir -p "$2"
}

# jf_start_timer SECONDS: after that time no submission starts, except for the session's first.
jf_start_timer() { jf_last_start=$((${EPOCHSECONDS:-$(date +%s)} + $1)); }

# jf_make MODE [TOMBSTONE FOLDER]...: makes each folder whose job has no tombstone. MODE is mkdir's option.
# Starting a program costs the login node more than all else, so one mkdir serves a whole session.
jf_make() (
    jf_mode=$1 jf_count=$((($# - 1) / 2))
    shift
    [ "$jf_mode" ] || umask "$jf_umask"
    while [ $((jf_count -= 1)) -ge 0 ]; do
        [ -e "$1" ] || set -- "$@" "$2"
        shift 2
    done
    mkdir -p ${jf_mode:+"$jf_mode"} "$@"
) 2>/dev/null

jf_is_taken() { [ -h "$jf_marker" ] || [ -h "$jf_marker/receipt" ] || [ -e "$jf_marker/receipt" ]; }

# jf_can_keep_files: succeeds if an earlier try has left a whole job script that this one can use.
# A task's files are always replaced, since another try may be for another number of tasks.
jf_can_keep_files() { [ ! "$jf_is_task" ] && [ -f job.sh ] && [ "$(tail -n 1 job.sh)" = "$jf_last_line" ]; }

# jf_tidy: removes the empty folders that were made for a job that may adopt another's.
jf_tidy() {
    [ -e "$jf_journal" ] || [ "$jf_apart" ] ||
        rmdir "$jf_attempt/$jf_marker" "$jf_attempt" ${jf_is_task:+"${jf_attempt%/*}"} "$jf_run_folder" \
            "${jf_format_mark%/*}" 2>/dev/null
}

# jf_add_line FILE LINE: the empty line before it ends any that a full disk has cut off.
jf_add_line() {
    [ -d "${1%/*}" ] || mkdir -p "${1%/*}" || return
    jf_unlinked "$1" && { [ ! -e "$1" ] || [ -f "$1" ]; } || return 0
    printf '\n%s\n' "$2" >>"$1"
}

# jf_submit FILE...: makes one submission. The FILEs are those that `jf_write $jf_marker` makes.
# The step that calls it defines:
#   jf_attempt, jf_run_folder   the attempt's folder, and a working folder to make
#   jf_spent, jf_format_mark    the job's tombstone, and the mark of the format in use
#   jf_marker                   the name of this submission's subfolder
#   jf_is_first                 set in the session's first step
#   jf_is_task, jf_last_line    see jf_can_keep_files
#   jf_write FOLDER             writes the attempt's files
#   jf_has_uploads              succeeds if the site has the uploads that the job names
#   jf_is_ready                 succeeds once the login node has fetched the inputs
#   jf_list                     adds an array's tasks to its list
#   jf_send                     runs the scheduler's submit command
# With jf_journal, it also defines what journal.sh needs.
# It prints `later`, `unclear`, `missing`, `staging`, what jf_look found, or `receipt` and the receipt. If it cannot
# write, it prints nothing, and lets the next steps go on.
jf_submit() {
    [ "$jf_is_first" ] || [ "${EPOCHSECONDS:-$(date +%s)}" -le "$jf_last_start" ] || { echo later; exit 1; }
    [ ! "$jf_journal" ] || jf_look || { jf_tidy; exit 0; }
    [ ! -e "$jf_spent" ] || { echo unclear; exit; }
    [ ! "$jf_journal" ] || jf_note || exit 0
    # shellcheck disable=SC2174
    [ -d "$jf_attempt/$jf_marker" ] || mkdir -p -m700 "$jf_attempt" "$jf_attempt/$jf_marker" || exit 0
    [ -d "$jf_run_folder" ] || (umask "$jf_umask" && mkdir -p "$jf_run_folder") || exit 0
    cd "$jf_attempt" || exit 0
    [ -e "$jf_format_mark" ] || [ -h "$jf_format_mark" ] || true >"$jf_format_mark"
    umask 077
    # Only the step that creates the receipt's file submits. The receipt is whole once it has its last line.
    set -C
    if jf_is_taken || ! true >"$jf_marker/receipt"; then
        jf_is_taken || exit 0
        echo receipt
        [ -h "$jf_marker" ] || jf_show "$jf_marker/receipt" 8192 2>/dev/null
        exit 0
    fi
    # A first write goes to its place. A later one replaces whole files, since a job may be reading them.
    { [ ! -e job.sh ] && jf_write .; } 2>/dev/null || jf_can_keep_files ||
        { jf_write "$jf_marker" && mv -f "$@" .; } || { rm -rf "$jf_marker"; exit 0; }
    set +C
    umask "$jf_umask"
    jf_has_uploads || { rm -rf "$jf_marker"; echo missing; exit 0; }
    jf_is_ready || { rm -rf "$jf_marker"; echo staging; exit 0; }
    jf_list || { rm -rf "$jf_marker"; exit 0; }
    jf_said=$(jf_send 2>&1)
    jf_status=$?
    printf '%s\nexit %s\n' "$jf_said" $jf_status >"$jf_marker/receipt"
    printf 'receipt\n%s\nexit %s\n' "$jf_said" $jf_status
    exit $jf_status
}
