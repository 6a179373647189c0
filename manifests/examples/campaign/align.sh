#!/bin/sh
#SBATCH --job-name=align
#SBATCH --mem=200M
#SBATCH --time=00:10:00
#SBATCH --output=logs/%x_%a.out
#$ -l h_vmem=200M,h_rt=00:10:00
#$ -o logs/$JOB_NAME_$TASK_ID.out -j y
set -e

# This stands in for an aligner. It fills 30 MB for each of the sample's lanes, one after another, and then
# holds what is too much for long enough that a scheduler which polls will see it.
hold() {
    [ "$1" -gt 0 ] || { sleep $((lanes * 30 > JOBFERRY_MEMORY_MB ? 60 : 0)); return; }
    { dd if=/dev/zero bs=30M count=1 2>/dev/null || [ $? != 137 ] || kill $$ 2>/dev/null; } | {
        head -c 1 >/dev/null
        hold $(($1 - 1))
    }
}
hold "$lanes"
# A busy Grid Engine can overlook the processes of a job's first moments for good, so there is a second pass.
hold "$lanes"
echo "$sample $(cat reference.fa)" >"results/$sample.txt"
echo "aligned $sample"
