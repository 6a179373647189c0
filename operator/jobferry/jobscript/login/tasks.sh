# Works in the folder of an array. It needs reading.sh.

# jf_set_aside RUN REVISION: moves each task's folder whose name is on its input to replaced-RUN/REVISION.
# A repeated or late call moves nothing, since by then the folder may be that of the task's next attempt.
jf_set_aside() {
    [ -d "run-$1" ] && [ ! -h "run-$1" ] || return 0
    jf_refresh "replaced-$1" "run-$1"
    for jf_other in "replaced-$1"/*; do ! [ "${jf_other##*/}" -gt "$2" ] 2>/dev/null || return 0; done
    mkdir -p "replaced-$1/$2" || return
    while IFS= read -r jf_name; do
        jf_from=run-$1/$jf_name jf_to=replaced-$1/$2/$jf_name
        if [ -e "$jf_to" ] || [ -h "$jf_to" ]; then
            continue
        elif [ -e "$jf_from" ] || [ -h "$jf_from" ]; then
            # Moving a folder changes its entry for `..`.
            mv "$jf_from" "$jf_to" 2>/dev/null || { chmod u+w "$jf_from" && mv "$jf_from" "$jf_to"; } || return
        else
            true >"$jf_to" || return
        fi
    done
}

# jf_keep_rows FILE: writes its input to the file, whole or not at all.
jf_keep_rows() { rm -rf "$1.$$" && cat >"$1.$$" && mv -f "$1.$$" "$1"; }

# jf_have_started TOKEN...: prints those of these tasks' tokens whose attempt has started.
jf_have_started() {
    for jf_token; do
        jf_batch=${jf_token%.*} jf_task=${jf_token#*.}
        jf_refresh "$jf_batch" "$jf_batch/$jf_task"
        if [ -e "$jf_batch/$jf_task/files" ] || [ -f "$jf_batch/$jf_task/stdout" ] ||
            grep -qsx -D skip "S $jf_task" "$jf_batch"/records.jf*; then
            echo "$jf_token"
        fi
    done
}
