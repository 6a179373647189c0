# Adds to a namespace's ledger, and reads it. A job can put anything in a file's place.

# jf_post FILE TEXT: adds lines to a month's file. The first line end closes what a full disk has torn.
jf_post() {
    umask go-w
    [ -d "${1%/*}" ] || mkdir -p "${1%/*}" || return
    [ ! -h "$1" ] && { [ -f "$1" ] || [ ! -e "$1" ]; } || { echo "$1 is no plain file" >&2; return 1; }
    printf '\n%s' "$2" >>"$1"
}

# jf_charges ROOT NAMESPACE MONTH SINCE UNTIL SKIP COUNT: prints a page of the lines that touch a period, from
# that month's file and the later ones, and then `end`.
jf_charges() {
    cd "$1/jobs" && cd "$1" || return
    [ -e "usage/$2" ] || { echo end; return; }
    cd "usage/$2" && [ -r . ] || return
    jf_refresh .
    jf_first=$3 jf_since=$4 jf_until=$5 jf_skip=$6 jf_count=$7
    set --
    for jf_file in [0-9][0-9][0-9][0-9][0-9][0-9]; do
        if [ -f "$jf_file" ] && [ "$jf_file" -ge "$jf_first" ]; then set -- "$@" "$jf_file"; fi
    done
    LC_ALL=C awk -v from="$jf_since" -v to="$jf_until" -v skip="$jf_skip" -v count="$jf_count" '
        NF == 0 || NF > 2 && ($2 < from + 0 || $1 >= to + 0) { next }
        ++seen > skip + 0 { print substr($0, 1, 200000) }
        seen >= skip + count { exit }' /dev/null "$@" && echo end
}
