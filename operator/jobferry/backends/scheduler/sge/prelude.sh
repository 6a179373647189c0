# jf_qsub ARGUMENT...: runs qsub, and puts its status for a transient refusal into words.
# A site's JSV gives that status with words of its own.
jf_qsub() {
    qsub "$@"
    jf_code=$?
    [ $jf_code != 25 ] || echo "qsub's status says to try again later" >&2
    return $jf_code
}
