#!/bin/bash
#SBATCH --time=2 --signal=B:URG@119 -o log
trap 'echo saved; kill $!' URG
sleep 100 &
wait
