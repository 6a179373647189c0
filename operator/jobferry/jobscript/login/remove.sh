# Removes jobs' folders, or all but their results. It needs copies.sh, journal.sh and the variable jf_journal.

# jf_bury ROOT TOMBSTONE FOLDER: leaves a job's tombstone, after which none of its attempts can start or be
# adopted. Where a full disk takes none, it still removes the entry and the Secrets before it ends the step.
jf_bury() {
    umask go-w
    mkdir -p "$1/spent" "$1/trash" && true >"$2"
    jf_buried=$?
    jf_strike "$jf_journal" "${2##*/}" || exit
    [ $jf_buried = 0 ] || { jf_scrub "$3"; exit 1; }
}

# jf_discard ROOT TOMBSTONE FOLDER: moves a job's folder to the trash.
jf_discard() {
    jf_bury "$1" "$2" "$3"
    [ ! -e "$3" ] || mv "$3" "$1/trash/${3##*/}.$$"
}

# jf_keep ROOT TOMBSTONE FOLDER NOTE: removes all but a job's working folders and logs, and leaves the note.
jf_keep() {
    jf_bury "$1" "$2" "$3"
    [ -d "$3" ] && [ ! -h "$3" ] || return 0
    cd "$3" || exit
    jf_remove_all_copies
    find . ! -path . ! -path './jf*' -prune -o -name 'submission.*' -prune -exec rm -rf {} + -o ! -type d \
        ! -name stdout ! -name stderr ! -name 'std*.file' ! -name 'scheduler.*.out' -exec rm -f {} + &&
        rm -rf image-* delivered-* rows-* queue-* jf*/claims deleted && printf '%s\n' "$4" >deleted && return "$jf_status"
}

# jf_mark FILE LINE: leaves the mark of an orphan.
jf_mark() {
    umask go-w
    mkdir -p "${1%/*}" && rm -rf "$1" && printf %s "$2" >"$1"
}

# jf_end_orphan MARK FOLDER: removes an orphan's Secrets and then its mark, if it still has that.
jf_end_orphan() { [ ! -e "$1" ] || { jf_scrub "$2" && rm -rf "$1"; }; }

# jf_scrub FOLDER [TOKEN]...: removes the files that can hold a Secret, unless one of these live attempts is
# in the folder. What an adoption needs stays.
jf_scrub() {
    [ -d "$1" ] && [ ! -h "$1" ] || return 0
    cd "$1" && shift || exit
    for jf_token; do [ ! -d "$jf_token" ] || return 0; done
    jf_remove_all_copies
    find . ! -path . ! -path './jf*' -prune -o ! -type d \( -name command -o -name epilogue -o -name staging \
        -o -name masks -o -name 'input.*' -o -name 'credentials.*' \) -exec rm -f {} + && return "$jf_status"
}

jf_remove_all_copies() { jf_remove_copies . jf*/input.*.placed* jf*/*/input.*.placed*; }

# jf_empty_trash ROOT: works in the background, since a large folder can take longer than a session may.
jf_empty_trash() {
    (
        trap '' HUP
        # Only folders need the right, and a file may be a hard link to one that is not the job's.
        find "$1/trash" -type d ! -perm -700 -exec chmod u+rwx {} \;
        rm -rf "$1"/trash/*
    ) </dev/null >/dev/null 2>&1 &
}
