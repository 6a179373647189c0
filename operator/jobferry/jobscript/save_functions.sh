# Sets jf_definitions to lines that define and export the functions of a login shell that is bash. Its flags
# must match the pattern FLAGS. Linux passes no variable of more than 128 KiB, and so no function either.
# shellcheck disable=SC2195,SC3044,SC3045,SC3050
jf_definitions=$([ -z "$BASH_VERSION" ] || declare -F | while read -r _ jf_flags jf_name; do
    case "$jf_flags $jf_name" in (*' jf_'*) continue ;; (@FLAGS@) ;; (*) continue ;; esac
    jf_text=$(declare -f "$jf_name")
    [ ${#jf_text} -gt 100000 ] || printf '%s\nexport -f %q\n' "$jf_text" "$jf_name"
done)
# jf_save_functions: writes those lines to the file login-functions.
jf_save_functions() {
    [ -z "$jf_definitions" ] ||
        { printf '%s\n' "$jf_definitions" >login-functions.$$ && mv -f login-functions.$$ login-functions; }
}
