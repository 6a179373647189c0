#!/bin/sh
# Runs the examples in this folder and checks how each ends: jobferry sandbox -- sh demo.sh
set -eu
cd "$(dirname "$0")"
parts=${JOBFERRY_SANDBOX_PARTS?run this with make demo}
# The parts that cannot work on this machine, and those that should and did not, each with its reason.
unavailable=${JOBFERRY_SANDBOX_UNAVAILABLE-}
broken=${JOBFERRY_SANDBOX_FAILED-}

has() {
    case " $parts " in *" $1 "*) ;; *) return 1 ;; esac
}

# The jobs that were started, as NAME=REASON/CODE. A code of * is any.
expected=''

# example NAME OUTCOME PART: start NAME.yaml if the sandbox has PART.
example() {
    if has "$3"; then
        kubectl apply --filename "$1.yaml"
        expected="$expected $1=$2"
    else
        echo "Leaving out $1: this sandbox has no $3"
    fi
}

echo
example hello Completed/0 slurm
example sbatch-script Completed/0 slurm
example exit-3 Error/3 slurm
example out-of-memory 'OOMKilled/*' memory-limits
example pod-hello Completed/0 pods
example pod-time-limit 'DeadlineExceeded/*' pods
example pod-privileged Completed/0 pods
example pod-denied PrivilegedDenied/255 pods
if has shell; then example shell-hello Completed/0 shell; fi
if has slurm && ! has pods; then
    echo "Slurm shows the time limit instead, which takes 60 to 90 s"
    example time-limit 'DeadlineExceeded/*' slurm
fi

if has virtual-node; then kubectl apply --filename virtual-node-job.yaml; fi

printf '\nWaiting for the jobs to end\n'
# A job that does not end fails the check below, after the tables have shown why.
kubectl wait batchjobs --all --for=condition=Finished --timeout=4m >/dev/null || true

printf '\n$ kubectl get bj\n'
kubectl get bj
echo
kubectl get bj --output custom-columns=NAME:.metadata.name,MESSAGE:.status.message
echo

set -f
wrong=''
for entry in $expected; do
    name=${entry%%=*} wanted=${entry#*=}
    outcome=$(kubectl get bj "$name" --output 'jsonpath={.status.reason}/{.status.exitCode}')
    # shellcheck disable=SC2254 # It is a pattern.
    case $outcome in
    $wanted) ;;
    *)
        echo "$name should have ended as $wanted, but shows $outcome" >&2
        wrong="$wrong $name"
        ;;
    esac
done

if has virtual-node; then
    echo '$ kubectl logs job/virtual-node-job'
    kubectl wait job/virtual-node-job --for=condition=Complete --timeout=2m >/dev/null &&
        kubectl logs job/virtual-node-job || wrong="$wrong virtual-node-job"
    echo
fi

# The last line says all that was not shown.
faults=${broken:+" Left out, although it should work here: $broken."}${wrong:+" Ended wrongly:$wrong."}
limits=${unavailable:+" Left out, because it cannot work here: $unavailable."}
if [ -n "$faults" ]; then
    echo "The demo failed.$faults$limits" >&2
    exit 1
fi
echo "To try your own jobs, run: .venv/bin/jobferry sandbox"
echo "Every job ended as expected.$limits"
