#!/bin/bash
#SBATCH -c 4 -J parent -o log
# The child's name is this job's, and its step gets what the child asks for.
sbatch --quiet -J "$SLURM_JOB_NAME" -o child -n 2 -c 1 --wrap 'srun echo ran | uniq -c; echo end'
until grep -qs end child; do sleep 0.2; done
