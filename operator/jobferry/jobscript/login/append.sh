# jf_append FILE TEXT: adds to a file, unless a job has put a link or something else in its place.
jf_append() {
    [ ! -e "$1" ] || [ -f "$1" ] || exit
    [ -h "$1" ] || printf %s "$2" >>"$1"
}
