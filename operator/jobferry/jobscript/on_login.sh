# jf_on_login inputs|outputs FILES POSITION...: succeeds once each task has its report. Until then it keeps
# a worker running that outlives this session. An account has four workers at most on each login node.
jf_on_login() {
    jf_what=$1 jf_files=$2
    shift 2
    jf_folder_of() { if [ "$1" ]; then jf_own=${jf_files%/*}/$1; else jf_own=$jf_files; fi; }
    jf_is_staged() { for jf_at; do jf_folder_of "$jf_at"; [ -f "$jf_own/staged-$jf_what" ] || return; done; }
    jf_is_alive() { jf_pid=$(jf_show "$1" 20) && kill -0 "$jf_pid"; } 2>/dev/null
    jf_is_staged "$@" && return
    jf_folder_of "$1"
    jf_mine=$jf_own/worker.$jf_what.$(uname -n) jf_slots=${jf_files%/jobs/*}/hints/worker.$(uname -n)
    for jf_slot in 1 2 3 4; do
        jf_is_alive "$jf_mine" && break
        jf_is_alive "$jf_slots.$jf_slot" && continue
        (
            trap '' HUP
            for jf_at; do
                jf_folder_of "$jf_at"
                [ -f "$jf_own/staged-$jf_what" ] && continue
                [ -d "$jf_own" ] || mkdir -m 700 "$jf_own" || exit
                [ -f "$jf_files/staging" ] || { printf 'error its script is gone\nstaged\n' >"$jf_own/staged-$jf_what"; continue; }
                /bin/sh "$jf_files/staging" "$jf_what" "$jf_at" >"$jf_own/staged.$$" 2>>"$jf_own/stderr"
                grep -q '^staged$' "$jf_own/staged.$$" && mv -f "$jf_own/staged.$$" "$jf_own/staged-$jf_what"
            done
            [ -z "$jf_hint" ] || true >"$jf_hint"
        ) </dev/null >/dev/null 2>&1 3>&- 4>&- &
        rm -rf "$jf_slots.$jf_slot" "$jf_mine"
        echo $! >"$jf_slots.$jf_slot"
        echo $! >"$jf_mine"
        # Most transfers are small, and one that is waited for here saves a round.
        for jf_waits in 1 2 3 4 5; do jf_is_staged "$@" || sleep 0.2 2>/dev/null; done
        break
    done
    jf_is_staged "$@"
}
