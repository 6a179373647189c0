# Copies an upload out of its namespace's store. It needs staging.sh, and uploads/manifest.py has the format.

# jf_upload FOLDER STORE DIGEST MARK: the file MARK says that the folder has its copy. So a retry keeps what
# the earlier attempt has changed, and tasks that share a folder make one copy.
jf_upload() {
    mkdir -p "$1" || jf_problem "cannot make the folder $1" || return
    jf_once "$1/$4" jf_unpack "$@"
}

# jf_entries KIND: prints the manifest's lines of one kind, less that letter.
jf_entries() { sed -n "s/^$1$jf_tab//p" "$jf_tmp/manifest"; }

jf_unpack() {
    jf_tree=$2/trees/$3 jf_tab=$(printf '\t')
    jf_again="the upload sha256:$3 is damaged on the site; send it again with jobferry upload"
    jf_refresh "$2/trees" "$2/objects"
    [ -d "$jf_tree" ] || jf_problem "the upload sha256:$3 is no longer on the site" || return
    cat "$jf_tree/manifest" >"$jf_tmp/manifest" && jf_has_digest "$jf_tmp/manifest" "$3" ||
        jf_problem "$jf_again" || return
    # The archive has a link to each file's content, so one cp copies them all.
    rm -rf "$jf_tmp/tree" "$jf_tmp/objects"
    ln -s "$2/objects" "$jf_tmp/objects" && tar -xzmf "$jf_tree/tree.tgz" -C "$jf_tmp" 2>"$jf_tmp/errors" &&
        cp -RLf "$jf_tmp/tree/." "$1" 2>"$jf_tmp/errors" &&
        { [ ! -f "$jf_tree/links.tgz" ] || tar -xzmf "$jf_tree/links.tgz" -C "$1" 2>"$jf_tmp/errors"; } ||
        jf_problem "cannot copy the upload sha256:$3: $(head -n 1 "$jf_tmp/errors")" || return
    if ! (cd "$1" && jf_entries f | awk -F "$jf_tab" '{ print $3 "  ./" $4 }' | sha256sum -c >/dev/null 2>&1); then
        # What is damaged has to go, or the next upload would take it for present.
        (cd "$2/objects" && jf_entries f | awk -F "$jf_tab" '{ print $3 "  " $3 }' | sha256sum -c 2>/dev/null |
            sed -n 's/: FAILED$//p' | xargs rm -f)
        jf_problem "$jf_again"
        return
    fi
    (cd "$1" && jf_set_modes f && jf_set_modes d) && true >"$1/$4" || jf_problem "cannot write in $1"
}

jf_set_modes() {
    for jf_mode in $(jf_entries "$1" | cut -f 1 | sort -u); do
        jf_entries "$1$jf_tab$jf_mode" | awk -F "$jf_tab" '{ print "./" $NF }' | tr '\n' '\0' |
            xargs -0 chmod "$jf_mode" || return
    done
}
