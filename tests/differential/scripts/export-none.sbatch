#!/bin/bash
#SBATCH --export=NONE -o log
export OWN=1
srun /bin/sh -c 'echo "own=$OWN"'
