# jf_history ID...: prints the records of jobs that have left the listing.
# bacct reads every accounting file, so it is asked only about what the recent event files lack.
jf_history() {
    jf_said=$(jf_lsf bhist -l -n 5 "$@")
    jf_first=$?
    printf '%s\n' "$jf_said"
    jf_found=$(printf '%s\n' "$jf_said" | sed -n 's/^Job \(<[][0-9]*>\),.*/\1/p')
    jf_asked=$#
    for jf_id; do
        case $jf_found in *"<$jf_id>"*) ;; *) set -- "$@" "$jf_id" ;; esac
    done
    shift $jf_asked
    [ $# = 0 ] || jf_lsf bacct -l "$@" || [ $? != 127 ] || exit $jf_first
}
