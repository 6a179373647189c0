# jf_await_hints FOLDER LOOKS BYTES: waits for hints, prints at most BYTES of their names, and removes them.
# It gives up after LOOKS looks, so that nothing stays on the login node after the link has gone.
jf_await_hints() {
    jf_hints=$1 jf_left=$2 jf_most=$3
    while :; do
        set -- "$jf_hints"/jf*
        if [ -e "$1" ] || [ -h "$1" ]; then
            for jf_file; do printf '%s\n' "${jf_file##*/}"; done | head -c "$jf_most"
            printf '%s\0' "$@" | xargs -0 rm -rf 2>/dev/null ||
                { find "$jf_hints" -type d ! -perm -700 -exec chmod u+rwx {} \; ; sleep 1; } 2>/dev/null
            exit
        fi
        jf_left=$((jf_left - 1))
        [ $jf_left -gt 0 ] || exit 0
        sleep 0.3 2>/dev/null || sleep 1
    done
}
