# The script of a session that carries bytes. It prints the output, the status and the errors between marks.
printf '\n@MARK@\n'
{ jf_errors=$(exec 2>&1 >&4 4>&-; eval @SCRIPT@); } 4>&1
jf_status=$?
cat >/dev/null
printf '\n@MARK@\n%s\n@MARK@\n%s\n@MARK@\n' $jf_status "$jf_errors"
