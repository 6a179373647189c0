# Each host has a spool of its own, since hosts can share a home folder.
jf_spool=@ROOT@/hosts/"$(uname -n)"

# jf_host ARGUMENT...: runs host.sh under the spool's lock. -o keeps the lock from the jobs.
jf_host() { flock -o "$jf_spool/lock" sh "$jf_spool/host.sh" "$@"; }
