# Follows copies.sh, and a header that sets the jf_ values and defines jf_unpack and jf_report.

jf_record_of() { printf '%s\n' "jobferry-exit 1" "id $jf_id" "code 255" "error $1" end; }

# The exit code is all that some services pass on, so it is 0 only if everything went well.
jf_last() {
    jf_end=$?
    [ -z "$jf_watchdog" ] || kill "$jf_watchdog" 2>/dev/null
    jf_said=$(cat "$jf_files/exit" "$jf_files/staged-outputs" 2>/dev/null)
    [ "$jf_said" ] || [ ! "$jf_cannot" ] || jf_said=$(jf_record_of "$jf_cannot")
    if [ $jf_end = 0 ]; then
        printf '%s\n' "$jf_said" | grep -qE '^(interrupted .|warned |oom |error |$)' && jf_end=255
        [ -z "$jf_outputs" ] || [ "$(tail -n 1 "$jf_files/staged-outputs")" = staged ] || jf_end=255
    fi
    # These hold the values of Secrets, and the operator cannot come back for them. They go before the
    # report, during which a job that has been cancelled can be killed.
    jf_login=$(cat "$jf_files/login-env" 2>/dev/null)
    [ -z "$jf_work_dir" ] || jf_remove_copies "${jf_work_dir%/*}" "$jf_files"/input.*.placed* 2>/dev/null
    cd "$jf_files" 2>/dev/null && rm -f command epilogue login-env login-functions credentials.* input.*
    [ $jf_end = 0 ] || [ -z "$jf_said" ] || (
        eval "$jf_login"
        jf_report "$jf_said"
    ) >/dev/null 2>&1
    # A job that met a tombstone has not started, and a claim would say that it has.
    [ -e "$jf_files/files" ] || rm -f "$jf_files/claim"
    exit $jf_end
}
jf_watchdog='' jf_outputs='' jf_cannot="cannot write the folder $jf_files"
trap jf_last EXIT

jf_mask=$(umask)
umask 077
mkdir -p "$jf_files" && cd "$jf_files" || exit 255
if [ ! -e claim ]; then
    jf_unpack || exit 255
    # shellcheck disable=SC2016 # The login shell expands it.
    "$(command -v bash || echo sh)" -l -c '. "$0/setup"' "$jf_files" </dev/null >>stderr 2>&1
    [ -f login-env ] || echo 'jf_fail 255 "the setup of its backend failed; see the file stderr"' >./command
fi
umask "$jf_mask"
[ -z "$jf_work_dir" ] || mkdir -p "$jf_work_dir" || exit 255
jf_cannot=''

# Counted from the start in the record, whose length tells a time limit from a cancel.
jf_on_start() {
    [ "$jf_time_limit" ] || return
    (
        trap 'kill $!; exit' TERM
        sleep "$jf_time_limit" &
        wait $! && kill $$
    ) </dev/null >/dev/null 2>&1 &
    jf_watchdog=$!
}
. ./job.sh
