# Moves a task's inputs, and holds what outputs.sh shares. The task's own lines follow, and end by calling
# jf_stage. The report goes through a pipe on descriptor 7, so that a full disk cannot swallow an error.

jf_pauses=${JOBFERRY_RETRY_PAUSES:-2 10 45}

jf_problem() {
    printf 'error %s\n' "$(printf %s "$1" | tr '\r\n' '  ' | cut -c 1-400)" >&7
    return 1
}
# A URL can hold a password or a signature.
jf_shown() {
    case $1 in http*) printf %s "${1%%[?#]*}" | sed 's,^\([a-z]*://\)[^/]*@,\1,' ;; *) printf %s "$1" ;; esac
}
jf_store() { case $1 in s3:*) echo s3 ;; swift:*) echo swift ;; *) echo http ;; esac; }

# Whether the deepest part of a path that exists is really in the working folder.
jf_inside() {
    jf_part_of=./$1
    case /$1/ in //* | */../*) jf_part_of=/ ;; esac
    until [ -e "$jf_part_of" ] || [ -h "$jf_part_of" ]; do jf_part_of=${jf_part_of%/*}; done
    [ "$jf_part_of" != / ] && case $(readlink -f "$jf_part_of")/ in "${jf_root%/}"/*) return 0 ;; esac
    jf_problem "$1 is refused, since it leaves the working folder"
}
# jf_revisit PATH...: makes what another machine has written at each path visible here.
jf_revisit() {
    for jf_ahead; do
        jf_way=. jf_ahead=./$jf_ahead/
        while [ "$jf_ahead" ]; do
            jf_way=$jf_way/${jf_ahead%%/*} jf_ahead=${jf_ahead#*/}
            jf_refresh "$jf_way"
        done
    done
    return 0
}
jf_has_digest() { [ -f "$1" ] && [ "$(jf_sha256 <"$1")" = "$2" ]; }

# jf_place PATH MODE SHA256 ORIGIN COMMAND...: the command fills $jf_into, which then takes the path.
jf_place() {
    jf_target=./$1 jf_mode=$2 jf_expected=$3 jf_origin=$4
    case /$1/ in //* | */../*) jf_inside "$1" ;; *) jf_parent=${jf_target%/*} && jf_inside "${jf_parent#./}" ;; esac || return
    shift 4
    [ "$jf_expected" ] && [ ! -h "$jf_target" ] && jf_has_digest "$jf_target" "$jf_expected" && return
    jf_into=$jf_parent/.${jf_tmp##*/} jf_why='cannot write there'
    if ! { mkdir -p "$jf_parent" && (umask 077 && true >"$jf_into") && "$@"; }; then
        jf_why="cannot fetch $jf_origin to ${jf_target#./}: $jf_why"
    elif [ "$jf_expected" ] && ! jf_has_digest "$jf_into" "$jf_expected"; then
        jf_why="$jf_origin has sha256 $(jf_sha256 <"$jf_into"), and not $jf_expected"
    elif [ -d "$jf_target" ] && [ ! -h "$jf_target" ]; then
        jf_why="cannot fetch $jf_origin to ${jf_target#./}, which is a folder"
    elif chmod "${jf_mode:-$jf_usual_mode}" "$jf_into" && { [ ! -h "$jf_target" ] || rm -f "$jf_target"; } &&
        mv -f "$jf_into" "$jf_target"; then
        jf_into=''
        return 0
    fi
    rm -f "$jf_into"
    jf_into=''
    jf_problem "$jf_why"
}
jf_fill() { cat "$1" >"$jf_into"; }
jf_copy() { jf_place "$1" "$2" "$3" "$4" jf_fill "$5"; }
# A link beside the Secret's own file says where its copy is, so that the copy can go when the job is deleted.
jf_copy_secret() {
    [ -z "$jf_files" ] || ln -sfn "$jf_root/$1" "$5.placed$jf_position" || jf_problem "cannot write in $jf_files" || return
    jf_copy "$@"
}

# jf_fetch PATH MODE SHA256 URL KEYS [RUN TASKS]: RUN is the tag of the other job's run that the files must
# be from. TASKS has the indexes of its tasks whose files do not count, or = and the only one whose files do.
jf_fetch() {
    jf_keys=$5 jf_kind=$(jf_store "$4") jf_run=$6 jf_tasks=$7 jf_fetched=''
    case $jf_kind.$4 in
    s3.*/ | swift.*/) ;;
    *)
        jf_judge "$4" || return
        [ -z "$jf_leftover" ] || jf_problem "$4 is left from an earlier run of job ${jf_run%:*}" || return
        jf_place "$1" "$2" "$3" "$(jf_shown "$4")" "jf_${jf_kind}_get" "$4"
        return
        ;;
    esac
    jf_why="cannot write in $jf_tmp"
    "jf_${jf_kind}_list" "$4" >"$jf_tmp/names" || jf_problem "cannot list $4: $jf_why" || return
    [ -s "$jf_tmp/names" ] || jf_problem "there is nothing under $4" || return
    while IFS= read -r jf_listed <&5; do
        jf_listed=$(jf_decode "$jf_listed")
        jf_listed=${jf_listed#"${4#*://*/}"}
        case $jf_listed in '' | */) continue ;; esac
        jf_judge "$4$jf_listed" || return
        [ -z "$jf_leftover" ] || continue
        jf_place "${1%/}/$jf_listed" "$2" '' "$4$jf_listed" "jf_${jf_kind}_get" "$4$jf_listed" || return
        jf_fetched=1
    done 5<"$jf_tmp/names"
    [ "$jf_fetched" ] || [ -z "$jf_run" ] || jf_problem "the last run of job ${jf_run%:*} left nothing under $4"
}
# jf_judge URL: sets jf_leftover if an earlier run of the job that is read, or a namesake, put the file there.
# It fails if a later run has.
jf_judge() {
    jf_leftover=''
    [ "$jf_run" ] && [ "$jf_kind" != http ] || return 0
    "jf_${jf_kind}_head" "$1" || jf_problem "cannot fetch $1: $jf_why" || return
    jf_read_tag
    jf_task=${jf_owner##*.} jf_owner=${jf_owner%.*}
    if [ "$jf_owner" = "$jf_run" ]; then
        case " $jf_tasks " in " =$jf_task ") ;; " ="* | *" $jf_task "*) jf_leftover=1 ;; esac
    fi
    [ "${jf_owner%:*}" = "${jf_run%:*}" ] && [ "$jf_owner" != "$jf_run" ] || return 0
    jf_leftover=1
    [ "${jf_owner%-*}" = "${jf_run%-*}" ] && [ "${jf_owner##*-}" -gt "${jf_run##*-}" ] 2>/dev/null || return 0
    jf_problem "a later run of job ${jf_run%:*} has replaced $1"
}

# jf_link PATH FOLDER
jf_link() {
    jf_target=./${1%/}
    jf_parent=${jf_target%/*}
    case /$1/ in //* | */../*) jf_inside "$1" ;; *) jf_inside "${jf_parent#./}" ;; esac || return
    [ -d "$2" ] || jf_problem "the folder $2 of the job that $1 comes from is gone" || return
    [ ! -h "$jf_target" ] || [ "$(readlink "$jf_target")" = "$2" ] || rm -f "$jf_target"
    # Tasks that share a working folder all make the same link.
    [ -e "$jf_target" ] || { mkdir -p "$jf_parent" && ln -sn "$2" "$jf_target" 2>/dev/null; }
    [ "$(readlink "$jf_target")" = "$2" ] || jf_problem "cannot link $1 to $2, since something else is there"
}

# jf_link_packed PATH FOLDER /NAME: a packed task that has written nothing has left no folder.
jf_link_packed() {
    [ -d "$2$3" ] || mkdir "$2$3" 2>/dev/null || jf_refresh "$2"
    jf_link "$1" "$2$3"
}

# jf_once FILE COMMAND...: unless the file exists, one task runs the command that makes it. That task keeps
# its lock fresh while the others wait.
jf_once() {
    jf_made=$1
    shift
    until [ -f "$jf_made" ] && return; mkdir "$jf_made.lock" 2>/dev/null; do
        [ -e "$jf_made.lock" ] || { true >"$jf_made.$$" && rm -f "$jf_made.$$"; } 2>/dev/null ||
            jf_problem "cannot write $jf_made" || return
        [ -z "$(find "$jf_made.lock" -prune -mmin +2 2>/dev/null)" ] || rmdir "$jf_made.lock" 2>/dev/null
        sleep 1
    done
    (
        # A scheduler signals every process of a job that it ends. Other jobs then need not wait for the lock.
        trap 'rmdir "$jf_made.lock"; exit' TERM
        while { sleep 20 & wait $!; } && kill -0 $$; do touch -c "$jf_made.lock"; done
    ) >/dev/null 2>&1 7>&- &
    jf_heart=$!
    jf_refresh "${jf_made%/*}"
    [ -f "$jf_made" ] || "$@"
    jf_status=$?
    { kill -s KILL $jf_heart; wait $jf_heart; } 2>/dev/null
    rmdir "$jf_made.lock"
    return $jf_status
}

# jf_pull PROGRAM SOURCE FILE CACHE: runs share the image's CACHE and take turns at it, so the registry is asked
# for the tag each time, and for the layers only once the tag has moved.
jf_pull() { jf_once "$3" jf_pull_in_turn "$@"; }
jf_pull_in_turn() (
    (umask 077 && mkdir -p "$4" && touch "$4") || jf_problem "cannot make the folder $4" || exit
    jf_once "$4/turn" jf_pull_alone "$@"
)
# jf_share_image FILE CACHE: makes the file a link to its twin in the cache, and drops all else from that.
jf_share_image() {
    rm -rf "$2/cache/blob"
    for jf_cached in "$2"/cache/*/*; do
        if ! cmp -s "$jf_cached" "$1"; then rm -rf "$jf_cached"; elif ln "$jf_cached" "$1.link"; then mv -f "$1.link" "$1"; fi
    done
} 2>/dev/null
jf_pull_alone() {
    # Where it has just failed, the rest of an array does not ask the registry again.
    if [ -z "$(find "$3.failed" -mmin -1 2>/dev/null)" ]; then
        for jf_pause in ${jf_pauses%% *} ''; do
            APPTAINER_CACHEDIR=${APPTAINER_CACHEDIR:-$4} SINGULARITY_CACHEDIR=${SINGULARITY_CACHEDIR:-$4} \
                "$1" --silent pull --force "$3.new" "$2" 2>"$jf_tmp/errors" 7>&- &&
                { jf_share_image "$3.new" "$4"; mv -f "$3.new" "$3"; } && break
            [ -z "$jf_pause" ] || sleep "$jf_pause"
        done
        [ -f "$3" ] || tail -n 1 "$jf_tmp/errors" >"$3.failed"
        rm -rf "$3.new" "$3.new.link"
    fi
    [ -f "$3" ] || jf_problem "cannot pull the image $2: $(cat "$3.failed")"
}

# A job may have filled TMPDIR, where a folder can still be made but takes no text.
jf_make_tmp() {
    for jf_tmp in "${TMPDIR:-/tmp}" /tmp ${jf_files:+"$jf_files"}; do
        jf_tmp=$(mktemp -d "$jf_tmp/jobferry.XXXXXX") || continue
        printf %65536s '' >"$jf_tmp/room" && rm "$jf_tmp/room" && return
        rm -rf "$jf_tmp"
    done 2>/dev/null
    jf_problem "there is no room for temporary files in ${TMPDIR:-/tmp}"
}

# jf_stage FUNCTION: prints its report, with no more than the first error. Only a function that returns 0
# has succeeded.
jf_stage() {
    (
        jf_make_tmp || exit
        trap 'rm -rf "$jf_tmp" ${jf_into:+"$jf_into"}' EXIT
        CDPATH='' cd -- "$jf_work" 2>/dev/null || jf_problem "cannot enter the working folder $jf_work" || exit
        jf_root=$(pwd -P)
        "$1" && echo whole >&7
    ) 7>&1 >&2 | awk '
        $0 == "whole" { whole = 1; next }
        $1 != "error" || !errors++
        END {
            if (!whole && !errors++) print "error the script that moves the files broke off"
            print "staged"
            exit (errors > 0)
        }'
}
