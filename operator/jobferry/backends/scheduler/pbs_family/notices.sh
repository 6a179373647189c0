# jf_notices TOKEN ID FOLDER ENDING: prints the token, the id and the notice, for each notice of a limit
# in the scheduler's output. The command's own streams go elsewhere, so it does not print into these files.
jf_notices() {
    for jf_file in "$3"/scheduler.*"$4"; do
        [ -f "$jf_file" ] && [ ! -h "$jf_file" ] || continue
        head -c 16384 "$jf_file" | sed -n -e 's/^=>> PBS: job killed: //p' -e '/^Cgroup mem.* exceeded/p' |
            while read -r jf_line; do printf '%s %s %s\n' "$1" "$2" "$jf_line"; done
    done
}
