# Publishes, reads and seals batches of packed tasks. It needs refresh.sh, caution.sh and sealing.sh.

jf_largest=@LARGEST@

# jf_publish ENTRY: in a batch's folder, lets the workers find it.
jf_publish() {
    mkdir -p claims && (umask 077 && mkdir -p "${1%/*}") && [ ! -h "$1" ] && true >>"$1" && true >>published
}

# jf_enter_job ROOT FOLDER MARK...: says if a job's folder has none of the marks, and ends the step unless it can
# enter it. A file system that is away must not pass for a folder that has been purged.
jf_enter_job() {
    cd "$1/jobs" || exit
    [ -e "$2" ] || { printf 'swept\n==> whole <==\n'; exit 0; }
    cd "$2" || exit 0
    shift 2
    for jf_mark; do [ ! -e "$jf_mark" ] || return 0; done
    echo swept
}

# jf_read_batches BATCH...: in a job's folder, prints a line with the marks of each batch, and then all their
# records as `head` does. The last line says whether every one could be read.
jf_read_batches() {
    jf_refresh .
    jf_count=$#
    for jf_batch; do
        jf_marks=''
        [ ! -h "$jf_batch" ] || continue
        jf_refresh "$jf_batch"
        for jf_file in "$jf_batch"/job.sh "$jf_batch"/published "$jf_batch"/sealed.*; do
            [ ! -e "$jf_file" ] || jf_marks="$jf_marks ${jf_file#*/}"
        done
        echo "batch $jf_batch$jf_marks"
        for jf_file in "$jf_batch"/records.jf*; do
            [ ! -f "$jf_file" ] || [ -h "$jf_file" ] || set -- "$@" "$jf_file"
        done
    done
    shift "$jf_count"
    { [ $# = 0 ] || head -c @MOST_BYTES@ /dev/null "$@"; } && printf '\n==> whole <==\n'
}

# jf_list_claims: in a batch's folder, prints FIRST SIZE ALLOCATION for each claim, and leaves the position
# after the last in jf_at. Each claim is named for its first task, so its size leads to the next.
jf_list_claims() {
    jf_refresh claims
    while [ -f "claims/$jf_at" ] && [ "$jf_at" -lt "$jf_largest" ]; do
        read -r jf_size jf_owner _ <"claims/$jf_at" || return
        case $jf_size in '' | 0* | *[!0-9]* | ?????*) return 1 ;; esac
        echo "$jf_at $jf_size $jf_owner"
        jf_at=$((jf_at + jf_size))
    done
}

# jf_seal_batch FOLDER: claims all tasks that no worker has, and notes the first in the name of a mark.
jf_seal_batch() {
    umask 077
    jf_unlinked "$1" && mkdir -p "$1/claims" && cd "$1" && [ ! -h claims ] || return
    [ -e claims/by.@SEAL@ ] || { echo "$jf_largest" @SEAL@ >claims/by.$$ && mv -f claims/by.$$ claims/by.@SEAL@; } || return
    jf_at=0 jf_tried=''
    while jf_owner='' && jf_list_claims >/dev/null && [ "$jf_at" != "$jf_tried" ]; do
        [ "$jf_owner" != @SEAL@ ] || { true >>"sealed.$((jf_at - jf_largest))"; return; }
        [ "$jf_at" -lt "$jf_largest" ] || { true >>"sealed.$jf_at"; return; }
        jf_tried=$jf_at
        ln claims/by.@SEAL@ "claims/$jf_at" 2>/dev/null
    done
    return 1
}
