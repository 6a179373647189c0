# jf_open ROOT BACKEND_UID: makes the site's folders, and prints the absolute root. It removes tombstones
# and hints that are over a day old, and fails unless the root takes files and hard links.
jf_open() {
    umask go-w
    mkdir -p "$1" && CDPATH='' cd -- "$1" && pwd || exit
    find spent hints -type f -mtime +0 -exec rm -f {} + 2>/dev/null
    # Whoever can write these can swap a job's script. A working folder keeps the mode that the profile gave it.
    find jobs spent trash hints -maxdepth 2 -type d \( -perm -020 -o -perm -002 \) -exec chmod go-w {} + 2>/dev/null
    mkdir -p jobs spent trash "hints/$2" && echo x >check.$$ && ln check.$$ link.$$
    jf_status=$?
    rm -f check.$$ link.$$
    exit $jf_status
}
