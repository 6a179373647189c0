# Grid Engine starts a job's shell as a login shell, and dash would end at a profile that is written for bash.
# shellcheck disable=SC3013
if [ -x /bin/bash ] && [ ! /bin/sh -ef /bin/bash ]; then jf_job_shell=/bin/bash; else jf_job_shell=/bin/sh; fi

# jf_qsub ARGUMENT...: runs qsub, and puts its status for a transient refusal into words.
# A site's JSV gives that status with words of its own.
jf_qsub() {
    qsub -S $jf_job_shell "$@"
    jf_code=$?
    [ $jf_code != 25 ] || echo "qsub's status says to try again later" >&2
    return $jf_code
}
