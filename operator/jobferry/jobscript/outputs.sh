# Delivers a task's outputs and reads its results. It needs staging.sh. Each function fails unless it has
# done all of its work, and goes on with the other files after one has failed.
#   jf_succeeded   set if the command has succeeded, without which no output replaces anything
#   jf_ledger      a folder that an array's tasks share, if two of them could name the same URL
#   jf_contested   set if they could, and share no folder

jf_result_bytes=2048

# A glob finds nothing in a folder that cannot be read, just as in an empty one.
jf_can_search() { jf_refresh "./$1"; [ -x "./$1" ] || jf_problem "cannot enter the folder ${1:-.}"; }
jf_can_list() { jf_can_search "$1" && { [ -r "./$1" ] || jf_problem "cannot read the folder ${1:-.}"; }; }

# jf_match ACTION FOLDER PART...: calls ACTION with each path that the PARTs match below FOLDER, which is
# empty or ends with a slash. A PART is `**`, or a letter and shell code: g for a glob, and n for a name.
jf_match() {
    case $3 in n*) jf_can_search "$2" ;; *) jf_can_list "$2" ;; esac || { jf_missed=1; return; }
    if [ "$3" = '**' ]; then
        jf_match_rest "$2" "$@"
        for jf_next in "$2"*; do
            [ ! -d "$jf_next" ] || [ -h "$jf_next" ] || jf_match_again "$jf_next/" "$@"
        done
        return
    fi
    eval "for jf_next in \"\$2\"${3#?}; do jf_matched \"\$jf_next\" \"\$@\"; done"
}
jf_matched() {
    if [ $# -gt 4 ]; then
        [ ! -d "./$1" ] || { jf_next=$1/ && shift && jf_match_rest "$jf_next" "$@"; }
    elif [ -e "./$1" ] || [ -h "./$1" ]; then
        "$2" "$1" || jf_missed=1
    fi
}
jf_match_rest() { jf_next=$1 jf_action=$2 && shift 4 && jf_match "$jf_action" "$jf_next" "$@"; }
jf_match_again() { jf_next=$1 jf_action=$2 && shift 3 && jf_match "$jf_action" "$jf_next" "$@"; }

# jf_find PART...: counts the matches in $jf_count, and leaves the last one in $jf_last.
jf_find() {
    jf_count=0 jf_missed=''
    jf_match jf_note '' "$@"
    [ -z "$jf_missed" ]
}
jf_note() { jf_count=$((jf_count + 1)) jf_last=$1; }

# jf_deliver URL KEYS OPTIONAL PATTERN BASE PART...: a match's name is its path less the base.
jf_deliver() {
    jf_destination=$1 jf_keys=$2 jf_optional=$3 jf_pattern=$4 jf_base=$5 jf_kind=$(jf_store "$1")
    jf_found='' jf_missed=''
    shift 5
    case $jf_destination in
    */) ;;
    *)
        jf_find "$@" || return
        [ $jf_count = 0 ] || { [ $jf_count = 1 ] && [ ! -d "./$jf_last" ]; } ||
            jf_problem "$jf_pattern is not one file, so end $(jf_shown "$jf_destination") with a slash" || return
        ;;
    esac
    jf_match jf_walk '' "$@"
    [ -z "$jf_missed" ] && { [ "$jf_found$jf_optional" ] || jf_problem "the output $jf_pattern matches no file"; }
}
jf_walk() {
    for jf_path; do
        if [ -d "./$jf_path" ] && [ ! -h "./$jf_path" ]; then
            jf_inside "$jf_path" && jf_can_list "$jf_path" && jf_walk "$jf_path"/* "$jf_path"/.[!.]* "$jf_path"/..?*
        elif [ -f "./$jf_path" ] || [ -h "./$jf_path" ]; then
            jf_found=1
            jf_inside "$jf_path" && jf_upload_one "$jf_path"
        fi || jf_missed=1
    done
}
jf_upload_one() {
    [ -f "./$1" ] || jf_problem "$1 is a link to no plain file" || return
    [ -r "./$1" ] || jf_problem "cannot read the file $1" || return
    jf_name=${1#"$jf_base"}
    jf_name=${jf_name#./} jf_to=$jf_destination
    case $jf_kind.$jf_to in http.*/) jf_to=$jf_to$(jf_encode "$jf_name" 2f) ;; */) jf_to=$jf_to$jf_name ;; esac
    jf_reserve "$1" || return
    if [ "$jf_succeeded" ] || jf_is_absent; then jf_put "./$1" && return; fi
    # After a store has failed through all its tries, the other files get one each.
    [ "$jf_http" = 200 ] || jf_pauses=''
    jf_problem "cannot upload $1 to $(jf_shown "$jf_to"): $jf_why"
}
jf_is_absent() {
    jf_http=''
    "jf_${jf_kind}_head" "$jf_to" && jf_why='there is a file already, which a failed command does not replace' && return 1
    [ "$jf_http" = 404 ] && return
    jf_why="the command failed, and the store does not tell whether a file is there: $jf_why"
    return 1
}
jf_put() {
    [ "$jf_contested" ] && [ "$jf_kind" != http ] || { "jf_${jf_kind}_put" "$jf_to" "$1"; return; }
    # Of two tasks that both find the URL free, the store takes one. A store that cannot gets a plain put.
    jf_is_free "$1" || return
    case $jf_kind.$jf_http in
    *.404) jf_condition='If-None-Match: *' ;;
    s3.200) jf_condition="If-Match: $(jf_header etag)" ;;
    esac
    "jf_${jf_kind}_put" "$jf_to" "$1"
    jf_put_status=$? jf_condition=''
    case $jf_put_status.$jf_http in
    1.400 | 1.409 | 1.412 | 1.501) jf_is_free "$1" && "jf_${jf_kind}_put" "$jf_to" "$1"; jf_put_status=$? ;;
    esac
    [ $jf_put_status = 0 ] && jf_is_free "$1"
}
# jf_is_free FILE: fails if another task of this run has put other content at the URL, or may have.
jf_is_free() {
    jf_http=''
    # Credentials that may only write cannot tell.
    "jf_${jf_kind}_head" "$jf_to" || case $jf_http in 403 | 404) return 0 ;; *) return 1 ;; esac
    jf_read_tag
    [ "${jf_owner%.*}" = "${jf_tag%.*}" ] && [ "$jf_owner" != "$jf_tag" ] || return 0
    [ "$(jf_header etag | tr -d '"')" != "$(md5sum <"$1" | cut -c 1-32)" ] || return 0
    jf_why="task ${jf_owner##*.} delivers its own file there; put \$(JOBFERRY_INDEX) in the output's url"
    return 1
}
# The first task to deliver to a URL leaves a link to its file. Another may follow only with the same content.
jf_reserve() {
    [ "$jf_ledger" ] || return 0
    jf_entry=$jf_ledger/$(printf %s "$jf_to" | jf_sha256)
    [ -d "$jf_ledger" ] || mkdir -m 700 "$jf_ledger" 2>/dev/null
    ln -sn "$jf_root/$1" "$jf_entry" 2>/dev/null && return
    jf_refresh "$jf_ledger"
    jf_first=$(readlink "$jf_entry") || jf_problem "cannot write in $jf_ledger" || return
    [ "$jf_first" = "$jf_root/$1" ] || jf_has_digest "$jf_first" "$(jf_sha256 <"./$1")" ||
        jf_problem "another task delivers its own file to $(jf_shown "$jf_to"); put \$(JOBFERRY_INDEX) in the output's url"
}

# jf_result NAME OPTIONAL PATTERN PART...
jf_result() {
    jf_name=$1 jf_optional=$2 jf_pattern=$3
    shift 3
    jf_find "$@" || return
    [ $jf_count != 0 ] || { [ "$jf_optional" ] || jf_problem "the result $jf_pattern matches no file"; return; }
    jf_inside "$jf_last" || return
    [ $jf_count = 1 ] && [ -f "./$jf_last" ] || jf_problem "the result $jf_pattern is not one plain file" || return
    jf_size=$(wc -c <"./$jf_last") || jf_problem "cannot read the file $jf_last" || return
    jf_result_bytes=$((jf_result_bytes - jf_size))
    [ $jf_result_bytes -ge 0 ] || jf_problem "with $jf_last the results pass 2048 bytes; give that output a url" || return
    jf_text=$(head -c 2048 "./$jf_last" | base64 | tr -d '\n')
    # shellcheck disable=SC2017 # Base64 pads to whole groups of four.
    [ ${#jf_text} = $(((jf_size + 2) / 3 * 4)) ] || jf_problem "cannot read all of the file $jf_last" || return
    printf 'result %s %s\n' "$jf_name" "$jf_text" >&7
}
