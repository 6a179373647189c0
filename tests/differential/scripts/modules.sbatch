#!/bin/bash
#SBATCH --time=1
#SBATCH --output=log
module load demo/1.0
echo "tool=$TOOL"
module unload demo
echo "tool=$TOOL"
bash -c 'greet from a child'
srun bash -c 'greet from a step'
