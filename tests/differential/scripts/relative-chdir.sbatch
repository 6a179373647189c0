#!/bin/bash
#SBATCH --chdir=sub -o log
cat "$SLURM_SUBMIT_DIR/input.txt"
basename "$PWD"
