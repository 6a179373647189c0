# A profile's variables could filter a listing. bash finds them without starting a program.
if [ "$BASH_VERSION" ]; then
    eval 'unset jf_ ${!SQUEUE_@} ${!SACCT_@} ${!SCANCEL_@} ${!SINFO_@}'
else
    # shellcheck disable=SC2046 # A list of names.
    unset jf_ $(env | sed -n -E 's/^((SQUEUE|SACCT|SCANCEL|SINFO)_[A-Z0-9_]*)=.*/\1/p')
fi
