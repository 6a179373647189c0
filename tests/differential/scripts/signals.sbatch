#!/bin/bash
#SBATCH -o log
for signal in ALRM PIPE USR2 URG 40; do
    # shellcheck disable=SC2064
    trap "echo $signal >got.$signal" $signal
    scancel --batch --signal=$signal "$SLURM_JOB_ID"
    until [ -e got.$signal ]; do sleep 0.1; done
done
