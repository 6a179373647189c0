# Reads a job's files for its user, and follows no link below the first folder. It needs refresh.sh.

jf_refuse() { printf '%s\n' "$1" >&2; exit 43; }

# jf_absent: ends the step with the status that means "there is no such file".
# shellcheck disable=SC2242
jf_absent() { exit @ABSENT@; }

# jf_check NAME: ends the step unless the name exists in this folder, and is no link.
jf_check() {
    [ ! -h "./$1" ] || jf_refuse "$1 is a symbolic link, and those are not followed"
    [ -e "./$1" ] || jf_absent
}

# jf_enter FOLDER NAME...: enters the folder, and then each name in turn.
jf_enter() {
    [ -e "$1" ] || jf_absent
    cd "$1" 2>/dev/null || jf_refuse "$1 is no folder that the site's user may enter"
    jf_refresh .
    shift
    for jf_name; do jf_check "$jf_name"; jf_enter "./$jf_name"; done
}

# jf_piece NAME OFFSET: prints the file's size and the offset, and then a piece in base64.
# A negative offset counts from the end.
jf_piece() {
    jf_check "$1"
    [ -f "./$1" ] && [ -r "./$1" ] || jf_refuse "$1 is no plain file that the site's user may read"
    # An NFS client asks the server for the size only when the file is opened.
    true <"./$1"
    # shellcheck disable=SC2012
    jf_size=$(BLOCK_SIZE=1 LS_BLOCK_SIZE=1 ls -dn "./$1" | awk '{ print $5; exit }')
    jf_from=$2
    [ "$jf_from" -ge 0 ] || jf_from=$((jf_size + jf_from > 0 ? jf_size + jf_from : 0))
    echo "$jf_size $jf_from"
    [ "$jf_from" -ge "$jf_size" ] || tail -c +$((jf_from + 1)) "./$1" | head -c @MAX_READ@ | base64
}

# jf_folders MOST SECONDS: prints the time, and then lines about the jobs' folders in this one: the times of
# the oldest, the notes of deleted jobs, and the sizes that are found in time.
jf_folders() {
    date +%s
    find . -mindepth 1 -maxdepth 1 -type d -exec stat -c 'time %Y %n' {} + | sort -n -k 2 | head -n "$1"
    find . -mindepth 2 -maxdepth 2 -name deleted -type f -size -2 -exec grep -H -m 1 '' {} + | head -c @MAX_READ@
    echo
    timeout "$2" du -k -d 1 . | head -c @MAX_READ@
}

# jf_is_direct PATH: succeeds if no link leads to the path's folder from $jf_top, which is the current one.
jf_is_direct() {
    [ "${1%/*}" != "$jf_direct" ] || return 0
    CDPATH='' cd -P "${1%/*}" 2>/dev/null || return
    jf_real=$PWD
    cd "$jf_top" || exit
    jf_way=${1%/*}
    [ "$jf_real" = "${jf_top%/}${jf_way#.}" ] && jf_direct=$jf_way
}

# jf_list PATH [GLOB]: prints what the path leads to inside this folder, or else `matches`, and then the mode,
# size, time and path of each file in it. Each record ends with two slashes, which no path has.
jf_list() {
    jf_top=$(pwd -P) jf_direct=.
    if [ "$2" ] && [ ! -e "./$1" ]; then
        echo matches//
        eval "set -- ./$2"
    else
        jf_target=$(readlink -f "./$1" && echo .)
        [ "$jf_target" ] || jf_absent
        jf_target=${jf_target%?.}
        case $jf_target/ in
        "${jf_top%/}"/*) set -- ".${jf_target#"${jf_top%/}"}" ;;
        *) jf_refuse "$1 leads out of the working folder by a symbolic link" ;;
        esac
        [ -e "$1" ] || jf_absent
        printf '%s//\n' "$1"
    fi
    {
        # shellcheck disable=SC2016
        for jf_path; do
            if { [ -e "$jf_path" ] || [ -h "$jf_path" ]; } && jf_is_direct "$jf_path"; then printf '%s\0' "$jf_path"; fi
        done | xargs -0 sh -c '[ $# = 0 ] || find "$@" -exec stat -c "%f %s %Y %n//" {} +' sh && printf end
    } | head -c @MAX_BATCH@
}

# jf_archive: prints tar archives of the plain files whose paths are on its input. It leaves out any other.
jf_archive() {
    jf_top=$(pwd -P) jf_direct=.
    # shellcheck disable=SC2016
    while IFS= read -r jf_path; do
        if jf_is_direct "./$jf_path" && [ -f "./$jf_path" ] && [ ! -h "./$jf_path" ] && [ -r "./$jf_path" ]; then
            printf './%s\0' "$jf_path"
        fi
    done | xargs -0 sh -c '[ $# = 0 ] || tar -cf - "$@"' sh | head -c @MAX_BATCH@
}

# jf_ends head|tail BYTES: prints that end of each plain file whose path is on its input, below a line with it.
jf_ends() {
    jf_top=$(pwd -P) jf_direct=.
    while IFS= read -r jf_path; do
        if jf_is_direct "./$jf_path" && [ -f "./$jf_path" ] && [ ! -h "./$jf_path" ]; then echo "$jf_path"; fi
    done | xargs "$1" -c "$2" /dev/null
}
