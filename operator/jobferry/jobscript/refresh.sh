# jf_refresh FOLDER...: an NFS client remembers for up to a minute that a name was missing, unless its
# folder is opened. The slash keeps a FIFO from being opened instead.
jf_refresh() { for jf_stale; do true <"$jf_stale/"; done; } 2>/dev/null
