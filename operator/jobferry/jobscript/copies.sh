# jf_remove_copies JOB_FOLDER LINK...: removes the inputs from Secrets in a job's own working folders, and sets
# jf_status. Each link leads to where one was put. A file that has changed since is a result.
jf_remove_copies() {
    jf_status=0
    jf_here=$(cd "$1" && pwd -P) && shift || return
    for jf_link; do
        jf_copy=$(readlink "$jf_link") || continue
        case $jf_copy in "$jf_here"/run-*) ;; *) continue ;; esac
        [ ! -f "$jf_copy" ] || [ ! -f "${jf_link%.placed*}" ] || ! cmp -s "$jf_copy" "${jf_link%.placed*}" ||
            jf_unlink "$jf_copy" || jf_status=1
    done
}

# jf_unlink FILE: removes a file, even from a folder that the job has made read-only.
jf_unlink() {
    if [ -w "${1%/*}" ]; then rm -f "$1"; else chmod u+w "${1%/*}" && rm -f "$1" && chmod u-w "${1%/*}"; fi
}
