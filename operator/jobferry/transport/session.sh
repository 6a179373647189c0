# The script of one session. It runs the setup and then each step, and prints a frame for each.
# It is one compound command, so that a script which arrives cut off does not run at all.
# The setup is a site's own text, so it runs outside any function, and no variable holds the mark.
{
exec 3<&-
set +Ceufvx
@SETUP@
jf_status=$?
set +Ceufvx
printf '\n@MARK@ start %s\n' $jf_status
[ $jf_status = 0 ] || exit
jf_step() {
    printf '\n@MARK@ out %s\n' "$1"
    { jf_errors=$(eval "$2" 2>&1 >&4 4>&-); } 4>&1
    jf_status=$?
    printf '\n@MARK@ errors %s\n%s' $jf_status "$jf_errors"
    return $jf_status
}
jf_steps() {
@PRELUDE@
@STEPS@
}
jf_steps
printf '\n@MARK@ end 0\n'
}
