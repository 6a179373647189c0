# jf_receipts FILE...: prints a NUL, the name of the attempt's folder and the receipt, for each file.
# It needs caution.sh.
jf_receipts() {
    for jf_file; do
        jf_folder=${jf_file%/*/*}
        printf '\0%s\n' "${jf_folder##*/}"
        jf_show "$jf_file" 8192
    done
}
