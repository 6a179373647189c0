#!/bin/bash
#SBATCH -o log
# Slurm 22.05 knows PIPE only by its number.
for signal in ALRM 13 USR2 URG 40; do
    # shellcheck disable=SC2064
    trap "echo $signal >got.$signal" $signal
    scancel --batch --signal=$signal "$SLURM_JOB_ID"
    until [ -e got.$signal ]; do sleep 0.1; done
done
