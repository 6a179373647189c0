#!/bin/bash
#SBATCH --time=5 --requeue -o log
if [ "${SLURM_RESTART_COUNT:-0}" = 0 ]; then
    echo first >>parts
    scontrol requeue "$SLURM_JOB_ID"
    sleep 60
fi
echo second >>parts
