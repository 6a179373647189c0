# Adds a line to authorized_keys, unless the key is there. It ends a last line that lacks its newline.
umask 077
mkdir -p "$HOME/.ssh" && cd "$HOME/.ssh" && true >>authorized_keys || exit
grep -qF @KEY@ authorized_keys && exit
[ -z "$(tail -c 1 authorized_keys)" ] || echo >>authorized_keys
printf '%s\n' @LINE@ >>authorized_keys
