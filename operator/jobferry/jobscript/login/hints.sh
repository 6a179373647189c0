# jf_await_hints FOLDER LOOKS PAUSE BYTES: waits for hints, prints at most BYTES of their names, and removes them.
# It gives up after LOOKS looks, or once the link has gone, so that nothing stays on the login node.
jf_await_hints() {
    jf_hints=$1 jf_left=$2 jf_pause=$3 jf_most=$4
    # bash can wait by reading from a pipe that nobody writes, which starts no process.
    jf_silent=''
    [ "$jf_left" -gt 1 ] && [ "${BASH_VERSION%%.*}" -ge 4 ] 2>/dev/null && { eval 'exec 5<> <(:)'; } 2>/dev/null &&
        jf_silent=1
    # Other shells start `sleep`, so they do it less often where nothing is expected.
    [ "$jf_silent" ] || [ "${jf_pause%.*}" = 0 ] || jf_pause=$((jf_pause * 6)) jf_left=$((jf_left / 6))
    while echo; do
        set -- "$jf_hints"/jf*
        if [ -e "$1" ] || [ -h "$1" ]; then
            for jf_file; do printf '%s\n' "${jf_file##*/}"; done | head -c "$jf_most"
            printf '%s\0' "$@" | xargs -0 rm -rf 2>/dev/null ||
                { find "$jf_hints" -type d ! -perm -700 -exec chmod u+rwx {} \; ; sleep 1; } 2>/dev/null
            exit
        fi
        jf_left=$((jf_left - 1))
        [ $jf_left -gt 0 ] || exit 0
        # shellcheck disable=SC3045 # Only bash gets to `read`.
        if [ "$jf_silent" ]; then read -r -t "$jf_pause" _ <&5; else sleep "$jf_pause" 2>/dev/null || sleep 1; fi
    done
}
