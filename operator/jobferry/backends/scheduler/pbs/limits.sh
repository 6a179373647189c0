# shellcheck shell=sh
# jf_qsub AMOUNTS ARGUMENT...: runs qsub. If a limit on a resource keeps the job out, it also prints
# the job's amount of that resource and the limits, which PBS's own message leaves out.
jf_qsub() {
    jf_amounts=$1
    shift
    jf_said=$(qsub "$@" 2>&1)
    jf_code=$?
    printf '%s\n' "$jf_said"
    [ $jf_code != 0 ] || return 0
    jf_resource=$(printf '%s\n' "$jf_said" | sed -n 's/.*limit on resource \([A-Za-z0-9_-]*\) in .*/\1/p')
    [ "$jf_resource" ] || return $jf_code
    jf_queue=$(printf '%s\n' "$jf_said" | sed -n 's/.*limit on resource [^ ]* in queue \([^ ]*\).*/\1/p')
    printf '%s\n' "$jf_amounts" | tr ' ' '\n' | sed -n "s/^$jf_resource=/The job asks for /p"
    if [ "$jf_queue" ]; then qstat -Q -f -w "$jf_queue"; else qstat -B -f -w; fi 2>/dev/null |
        grep -E "^ *(max_queued|queued_jobs_threshold)_res[.]$jf_resource = "
    return $jf_code
}
