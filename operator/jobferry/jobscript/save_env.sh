# Writes the shell's variables to the file login-env, as lines that set them again. A line replaces a value
# that the job has already only if its name matches the pattern `winners`. It is one command.
awk -v @WINNERS@ 'BEGIN {
    for (name in ENVIRON) {
        if (name !~ /^[A-Za-z_][A-Za-z0-9_]*$/ || name ~ /^(SSH_|jf_|AWK.*PATH$)/) continue
        if (name ~ /^(_|(OLD)?PWD|SHLVL|HOSTNAME|(SHELL|BASH)OPTS|E?UID|PPID)$/) continue
        count = split(ENVIRON[name], parts, "\047")
        printf "%sexport %s=\047", (name ~ winners ? "" : "[ \"${" name "+x}\" ] || "), name
        for (i = 1; i <= count; i++) printf "%s%s", (i > 1 ? "\047\\\047\047" : ""), parts[i]
        print "\047"
    }
}' >login-env.$$ && mv -f login-env.$$ login-env
