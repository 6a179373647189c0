#!/bin/bash
#SBATCH --gpus-per-node=4 --ntasks-per-node=2 -o log
echo "$SLURM_GPUS_PER_NODE"
