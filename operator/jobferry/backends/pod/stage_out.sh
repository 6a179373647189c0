# Ends the script of the stage-out container. It waits until the operator asks for the outputs, or until
# the pod is being ended, which still leaves it the grace period.
trap jf_ending=1 TERM
until [ -s "@FILES@/collect" ] || [ "$jf_ending" ]; do sleep 0.3; done
[ -z "$jf_ending" ] || sleep 2
[ "$(cat "@FILES@/collect")" != succeeded ] || jf_succeeded=1
jf_stage jf_outputs >/dev/termination-log
exit 0
