unset BSUB_BLOCK BSUB_QUIET BSUB_QUIET2 LSB_BHIST_HOURS LSB_BJOBS_FORMAT LSB_BHOSTS_FORMAT

# jf_lsf COMMAND...: runs one of LSF's commands with a time limit. Left alone, they wait for a dead daemon
# without end. Three such waits fit in one session.
jf_lsf() {
    if command -v timeout >/dev/null; then set -- timeout 50 "$@"; fi
    env LSB_NTRIES=1 "$@"
    jf_code=$?
    [ $jf_code != 124 ] || echo "$3 timed out after $2 s" >&2
    return $jf_code
}
