# A packed task is one process, so its srun only has to run the program. A step would escape the task's
# warning, memory count and GPUs, and cost the controller a request. Any other use goes to the real srun.
jf_stand_in_for_srun() {
    [ "$SLURM_JOB_ID" ] && jf_srun=$(PATH=$jf_path && command -v srun) || return 0
    mkdir -p "$jf_local/bin/real" && ln -s "$jf_srun" "$jf_local/bin/real/srun" || return 0
    cat >"$jf_local/bin/srun" <<'END' && chmod +x "$jf_local/bin/srun" || return 0
#!/bin/sh
run() {
    while :; do
        case $1 in
        -[nN] | --ntasks | --nodes | --ntasks-per-node) [ "$2" = 1 ] || return; shift ;;
        -c | --cpus-per-task | --cpu[-_]bind | --gres | --gpus | --mem | --mem-per-cpu) [ $# -gt 1 ] || return; shift ;;
        -[nN]1 | --ntasks=1 | --nodes=1 | --ntasks-per-node=1 | -c[0-9]* | --cpus-per-task=* | --cpu[-_]bind=*) ;;
        --gres=gpu* | --gpus=* | --gpus-per-*=* | --mem=* | --mem-per-cpu=* | --export=ALL | --mpi=none) ;;
        -[uKQ] | --unbuffered | --kill-on-bad-exit* | --quiet | --exact | --exclusive | --overlap) ;;
        -* | '') return ;;
        *)
            # srun looks in the working folder too.
            [ ! -f "$1" ] || [ ! -x "$1" ] || case $1 in */*) ;; *) program=./$1; shift; exec "$program" "$@" ;; esac
            exec "$@"
            ;;
        esac
        shift
    done
}
run "$@"
exec "${0%/*}/real/srun" "$@"
END
    # The scratch folder may be mounted noexec.
    [ ! -x "$jf_local/bin/srun" ] || jf_path=$jf_local/bin:$jf_path
}
