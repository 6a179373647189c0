# Keeps one namespace's uploads. objects/ has each content once, under its SHA-256. trees/DIGEST has an
# upload's manifest and the archives that jobscript/upload.sh makes a copy from. incoming/ is for what is
# not whole yet.
export LC_ALL=C

# jf_open FOLDER NAME: enters the store, and makes a folder for this session in $jf_new.
jf_open() {
    umask 077
    jf_new=$1/incoming/$2
    mkdir -p "$1/objects" "$1/trees" "$jf_new" && cd "$1" || exit
    trap 'rm -rf "$jf_new"' EXIT
}

# jf_commit DIGEST: reads a tree's files as an archive, and keeps the tree if all its contents are here.
# Otherwise it prints those that are not, and the sizes of large ones that have begun to arrive.
jf_commit() {
    tar -xmf - -C "$jf_new" || exit
    jf_refresh objects
    jf_present=$(cd objects && xargs ls -d <"$jf_new/contents" 2>/dev/null)
    jf_lacking=$(echo "$jf_present" | sort | comm -23 "$jf_new/contents" -) || exit
    if [ "$jf_lacking" ]; then
        echo "$jf_lacking"
        find incoming -maxdepth 1 -name 'part.*' -exec stat -c '%n %s' {} +
    elif [ -d "trees/$1" ]; then
        mv -f "$jf_new"/* "trees/$1" && echo kept
    else
        mv "$jf_new" "trees/$1" && echo kept
    fi
}

# jf_add: reads an archive of contents. None takes its place until all have arrived.
jf_add() { tar -xmf - -C "$jf_new" && find "$jf_new" -type f -exec sh -c 'mv -f "$@" objects' sh {} +; }

# jf_add_piece SHA256 MEBIBYTE [last]: writes its input into a large content, from that place on.
jf_add_piece() {
    jf_part=incoming/part.$1
    [ ! -f "objects/$1" ] || return 0
    jf_said=$(dd of="$jf_part" bs=1048576 seek="$2" conv=notrunc 2>&1) || jf_refuse "$jf_said"
    [ "$3" ] || return 0
    if [ "$(sha256sum <"$jf_part" | cut -c 1-64)" = "$1" ]; then mv -f "$jf_part" "objects/$1"; else rm -f "$jf_part"; fi
}

# jf_trees: prints the time, and then the time and the description of each upload.
jf_trees() {
    date +%s
    find trees -mindepth 2 -maxdepth 2 -name about -type f -size -2 \
        -exec stat -c '%n time %Y' {} + -exec grep -H -m 1 '' {} + | head -c 4194304
}

# jf_remove DIGEST...: removes uploads, the contents that no other has, and what was left over a day ago.
jf_remove() {
    for jf_digest; do mv "trees/$jf_digest" "$jf_new/tree.$jf_digest" || [ ! -e "trees/$jf_digest" ] || exit; done
    {
        find "$jf_new" -name contents -exec cat {} +
        find objects -type f -mtime +0 | sed 's,.*/,,'
    } | grep -x '[0-9a-f]*' | sort -u >"$jf_new/candidates"
    find trees -name contents -exec cat {} + >"$jf_new/needed" && sort -u -o "$jf_new/needed" "$jf_new/needed" || exit
    comm -23 "$jf_new/candidates" "$jf_new/needed" | (cd objects && xargs rm -f) || exit
    find incoming -mindepth 1 -maxdepth 1 -mtime +0 -exec rm -rf {} +
}
