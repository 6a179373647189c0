# Opens a command's folder and streams. Why it cannot start goes to the file $jf_errors, beside its logs.
# shellcheck disable=SC2030,SC2031,SC3013

jf_fail() { printf "%s\n" "$2" >"$jf_errors"; exit "$1"; }
jf_enter() { CDPATH="" command cd -- "$1" 2>/dev/null || jf_fail 255 "cannot enter the working folder $1"; }
jf_readable() { [ -r "$1" ] && [ ! -d "$1" ] || jf_fail 255 "cannot read the file $1"; }
jf_writable() {
    jf_file=$1
    [ ! -d "$1" ] && [ "${1%/}" = "$1" ] || jf_file=$1/${4:-$JOBFERRY_NAME${JOBFERRY_INDEX:+.$JOBFERRY_INDEX}.$2}
    case $jf_file in ?*/*) (PATH=/usr/bin:/bin:$PATH; mkdir -p -- "${jf_file%/*}") ;; esac
    # A new file, so that an earlier attempt keeps its log.
    if [ "$3" = replace ] && [ -f "$jf_file" ] && [ ! "$jf_file" -ef "$jf_opened" ]; then
        (PATH=/usr/bin:/bin:$PATH; { [ ! -h "$jf_file" ] && rm -f -- "$jf_file"; } || true >"$jf_file")
    fi
    jf_opened=$jf_file
    (true >>"$jf_file") || jf_fail 255 "cannot write the file $jf_file"
    # So that the logs can be read from the folder of the attempt.
    (PATH=/usr/bin:/bin:$PATH; ln -f -- "$jf_file" "${jf_errors%/*}/std$2.file" 2>/dev/null ||
        echo "jobferry: this stream goes to the file $jf_file" >>"${jf_errors%/*}/std$2")
}
