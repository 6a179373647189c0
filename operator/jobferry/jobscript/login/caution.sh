# A job can leave a link, a FIFO or a folder under any name in its own folder.

# jf_show FILE BYTES: prints the start of a plain file.
jf_show() { [ -f "$1" ] && [ ! -h "$1" ] && head -c "$2" "$1"; }

# jf_unlinked PATH: succeeds if neither the path nor its parent is a link.
jf_unlinked() { [ ! -h "$1" ] && [ ! -h "${1%/*}" ]; }
