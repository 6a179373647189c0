# Works in one attempt's folder. It needs caution.sh.

# jf_enter_attempt JOB_FOLDER FOLDER [POSITION]: enters FOLDER, or ends the step. It sets jf_files to the
# folder that has the files of the submission: its own or, for a task, another one of its batch or the batch's.
jf_enter_attempt() {
    [ ! -h "$1" ] && jf_unlinked "$2" && cd "$2" || exit
    jf_files=$2
    [ "$3" ] || return 0
    jf_first=$(jf_show files 4096); jf_first=${jf_first##*/}
    case $jf_first in
        '') [ ! -f "${2%/*}/job.sh" ] || jf_files=${2%/*} ;;
        *[!0-9]*) ;;
        *) [ -h "${jf_files%/*}/$jf_first" ] || jf_files=${jf_files%/*}/$jf_first ;;
    esac
}

# jf_tail stdout|stderr BYTES: prints the end of a stream. NAME.file is a hard link to a redirected one.
# Errors that go to the file of the output are not printed twice.
jf_tail() {
    # shellcheck disable=SC3013
    [ "$1" = stdout ] || [ ! stderr.file -ef stdout.file ] || exit
    jf_log=$1
    [ ! -f "$1.file" ] || jf_log=$1.file
    [ -f "$jf_log" ] && [ ! -h "$jf_log" ] && tail -c "$2" "$jf_log"
}

# jf_masks NAME JOB_FOLDER BYTES: prints the attempt's masks. If it has any, those of the job's other attempts
# follow, since they may have written into the same working folder.
jf_masks() {
    jf_show "$jf_files/$1" "$3" || return
    for jf_other in "$2"/jf*/"$1"; do
        [ "$jf_other" != "$jf_files/$1" ] && [ -f "$jf_other" ] && jf_unlinked "$jf_other" || continue
        echo
        jf_show "$jf_other" "$3"
    done
}
