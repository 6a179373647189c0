# Reads and seals attempts' folders. It needs refresh.sh and caution.sh.

# jf_corrupt: ends the step with a claim that names no holder.
jf_corrupt() { echo '==> claim <=='; exit; }

# jf_check_job FOLDER MARK...: ends the step if a job's folder is a link. It says so if that has none of the
# marks, one of which is the first file that a submission makes there.
jf_check_job() {
    [ ! -h "$1" ] || jf_corrupt
    jf_job=$1
    shift
    for jf_mark; do [ ! -e "$jf_job/$jf_mark" ] || return 0; done
    printf '==> %s <==\n\n' @SWEPT@
}

# jf_read FOLDER: prints the claim, and the exit record or else the scheduler's output, as `head` does.
jf_read() {
    jf_refresh "${1%/*}" "$1"
    jf_unlinked "$1" && [ ! -h "$1/claim" ] || jf_corrupt
    [ ! -e "$1" ] || [ -d "$1" ] || jf_corrupt
    cd "$1" 2>/dev/null || return 0
    [ ! -e claim ] || [ -f claim ] || jf_corrupt
    set -- /dev/null
    for jf_file in claim exit staged-outputs scheduler.*; do
        case $jf_file in scheduler.*) [ ! -e exit ] && [ $# -lt 5 ] || break ;; esac
        [ ! -f "$jf_file" ] || [ -h "$jf_file" ] || set -- "$@" "$jf_file"
    done
    # One program for each attempt, since a poll may read a thousand.
    [ $# = 1 ] || exec head -c 8192 "$@"
}

# jf_seal FOLDER: takes the claim if it is free, so that the command never starts, and then reads the folder.
jf_seal() {
    jf_refresh "${1%/*}" "$1"
    if jf_unlinked "$1" && [ ! -e "$1/claim" ] && [ ! -e "$1/seal.$$" ] && [ ! -h "$1/seal.$$" ]; then
        jf_note=@BARE@
        [ ! -e "$1/job.sh" ] && [ ! -e "${1%/*}/0/job.sh" ] || jf_note=''
        # Only the claim's holder makes this file, so the claim has been removed.
        [ ! -e "$1/files" ] || jf_note=@BARE@
        mkdir -p "$1" && printf '%s\n' @SEAL@ $jf_note >"$1/seal.$$" &&
            ln "$1/seal.$$" "$1/claim" 2>/dev/null
        rm -f "$1/seal.$$"
    fi
    jf_read "$1"
}
