# jf_open ROOT BACKEND_UID SECONDS: makes the site's folders, and prints the absolute root. It removes
# tombstones, hints and beats that are over a day old, and images that no run has asked for in a month.
# It fails unless the root takes files and hard links.
# Its own beat tells other clusters that this one lives, for so many seconds.
jf_open() {
    umask go-w
    mkdir -p "$1" && CDPATH='' cd -- "$1" && pwd || exit
    find spent hints backends -type f -mtime +0 -exec rm -f {} + 2>/dev/null
    [ ! -d images ] || find images -mindepth 1 -maxdepth 1 -mtime +30 -exec rm -rf {} + 2>/dev/null
    # Whoever can write these can swap a job's script. A working folder keeps the mode that the profile gave it.
    find jobs runs orphans spent trash hints backends -maxdepth 2 -type d \( -perm -020 -o -perm -002 \) \
        -exec chmod go-w {} + 2>/dev/null
    mkdir -p jobs spent trash backends "hints/$2" && echo "$(date +%s) $3" >check.$$ && ln check.$$ link.$$ &&
        mv -f check.$$ "backends/$2"
    jf_status=$?
    rm -f check.$$ link.$$
    exit $jf_status
}

# jf_names ROOT: prints NAMESPACE/NAME for each name in the journal, and then `end`.
jf_names() {
    CDPATH='' cd -- "$1" || return
    [ ! -d runs ] || { cd runs && printf '%s\n' */*; } && echo end
}

# jf_orphans ROOT: prints the marks of orphans, each on a line. It needs caution.sh.
jf_orphans() {
    for jf_file in "$1"/orphans/*; do ! jf_show "$jf_file" 1048576 || echo; done
}

# jf_users ROOT: prints ./ID for each backend that has left a beat in the last hour.
jf_users() { cd "$1/backends" && find . -type f -mmin -60; }
