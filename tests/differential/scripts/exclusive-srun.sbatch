#!/bin/bash
#SBATCH --nodes=1 --exclusive --partition=spare -o log
srun echo ran | uniq -c
srun -n 1 bash -c 'scontrol -o show step $SLURM_JOB_ID.$SLURM_STEP_ID | grep -o " CPUs=[0-9]*"'
