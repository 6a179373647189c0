#!/bin/bash
#SBATCH --time=5 --requeue -o log
if [ "${SLURM_RESTART_COUNT:-0}" = 0 ]; then
    echo first >>parts
    scontrol requeue "$SLURM_JOB_ID"
    # Slurm may end the sleep before it ends the script.
    while true; do sleep 1; done
fi
echo second >>parts
