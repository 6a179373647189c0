#!/bin/bash
#SBATCH --nodes=2 --ntasks-per-node=2 --cpus-per-task=3 --mem=1G
#SBATCH -p wide -t 0-1 -o log
srun sh -c 'echo $SLURMD_NODENAME $SLURM_CPUS_PER_TASK' | sort
