# Asks for the user's latest finished jobs. The history can hold weeks of jobs, and cannot be asked for
# several names at once.
jf_ids=$(qselect -H -u "$(id -un)" | grep -E '^@JOB_ID@$' | tail -n 500)
set -f
# shellcheck disable=SC2086
[ -z "$jf_ids" ] || @QSTAT@ $jf_ids
