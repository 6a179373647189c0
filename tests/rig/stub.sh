#!/bin/sh
# Each of the stub site's commands is a link to this file. slurm.py carries out what they note in $SPOOL.
name=${0##*/}

case $name in
    # The machine's own profile is no part of the site.
    bash) [ "$1" != -l ] || shift; exec /bin/bash "$@" ;;
    date) exec cat "$SPOOL/now" ;;
    gate)
        [ ! -e "$SPOOL/open" ] || exit 0
        mkfifo "$SPOOL/$SLURM_JOB_ID.gate"
        : >"$SPOOL/$SLURM_JOB_ID.waiting"
        read -r _ <"$SPOOL/$SLURM_JOB_ID.gate"
        exit ;;
esac

answer() {
    case "$name $*" in
        'sbatch --version') echo slurm-wlm 24.11.5 ;;
        sbatch*--partition=nowhere*)
            echo 'sbatch: error: Batch job submission failed: Invalid partition name specified' >&2
            return 1 ;;
        sbatch*)
            id=100
            while [ -e "$SPOOL/$id.sh" ]; do id=$((id + 1)); done
            cp job.sh "$SPOOL/$id.sh"
            printf 'submit\t%s\t%s\t%s\n' "$id" "$PWD" "$*" >>"$SPOOL/requests"
            echo "$id" ;;
        scancel*) printf 'cancel\t%s\n' "$*" >>"$SPOOL/requests" ;;
        squeue*) cat "$SPOOL/listing" ;;
        sinfo*) echo 1/127/0/128 ;;
        sacct*) echo 'Slurm accounting storage is disabled' >&2; return 1 ;;
    esac
}

echo "$name $*" >>"$SPOOL/calls"
# shellcheck source=/dev/null
[ ! -e "$SPOOL/$name.fault" ] || . "$SPOOL/$name.fault"
answer "$@"
