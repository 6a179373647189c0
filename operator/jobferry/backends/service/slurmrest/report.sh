# The body of jf_report RECORD, which puts the record of a failure in the job's comment.
# What reads the comment splits its lines at a bar. A controller that is down gets a minute to return.
# Slurm changes no job that it has already ended, as after a cancel.
command -v scontrol || return
jf_comment=$(printf %s "$1" | cut -c 1-400 | tr '|\n' '/|') jf_until=$(($(date +%s) + 60))
until jf_error=$(scontrol update jobid="$jf_id" comment="$jf_comment" 2>&1); do
    case $jf_error in *'already finished'*) return ;; esac
    [ "$(date +%s)" -lt $jf_until ] && sleep 3 || return
done
