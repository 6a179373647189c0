"""What each reason of a job means, and what to do about it.

The troubleshooting page, the board, `describe` and `doctor` all show these texts. They are Markdown, and
their links start in docs/guides.
"""

import re
from typing import NamedTuple

from jobferry.api.status import Reason


class Explanation(NamedTuple):
    meaning: str
    remedy: str


WAITS = {
    Reason.BACKEND_NOT_FOUND: Explanation(
        "No backend of that name serves the namespace.",
        "Check `spec.backend` and the namespace. A ClusterBatchBackend's `namespaceSelector` must select it.",
    ),
    Reason.BACKEND_NOT_READY: Explanation(
        "The backend cannot take jobs.",
        "Mend [the backend's own reason](#a-backend-is-not-ready), which is in the message."
        " `jobferry doctor` with the backend's name says how.",
    ),
    Reason.MISSING_REFERENCE: Explanation(
        "A Secret, ConfigMap, service account or [upload](upload.md) is missing, or a sample sheet cannot be"
        " read.",
        "Create the object that the message names, or mend the sheet's row. The operator looks again at least"
        " every 30 s.",
    ),
    Reason.THROTTLED: Explanation(
        "The job is kept out by a limit on the number of jobs.",
        "Wait, or raise the backend's `maxJobs` or the ResourceQuota, as the message says. Only the site can"
        " raise its own cap.",
    ),
    Reason.WAITING_FOR_DEPENDENCY: Explanation(
        "The job waits for another, or its tasks for their counterparts.",
        "Wait for that job. If the message shows a missing name or a cycle, create the job or edit"
        " `dependsOn`.",
    ),
    Reason.RETRY_BACKOFF: Explanation(
        "The job pauses before a retry.",
        "Wait, or read the log of the attempt that failed, as `jobferry logs JOB --failed` shows it.",
    ),
    Reason.SUBMITTING: Explanation(
        "The submission is under way, or it is not yet clear whether it reached the scheduler.",
        "If this lasts, the message has the submit command's error. Do not submit the job by hand,"
        " since it may"
        " be in the queue already.",
    ),
    Reason.QUEUED: Explanation(
        "The scheduler has the job, and the message has the scheduler's reason.",
        "Wait, or ask for less time or fewer resources. `queueTimeout` bounds the wait.",
    ),
    Reason.STARTING: Explanation(
        "A node is booting, an image is being pulled, or inputs are being fetched.",
        "If this lasts, check the image's name and `pod.imagePullSecrets`.",
    ),
    Reason.UNSCHEDULABLE: Explanation(
        "No node or queue offers what the job asks for. Where"
        " [the backend knows the queue's limits](../reference/batchbackend.md#status), the message"
        " names the one"
        " that is passed.",
        "Edit the job's `timeLimit`, `resources` or `queue`, and it is submitted anew.",
    ),
    Reason.HELD: Explanation(
        "The job is suspended, held in the scheduler, or may have run before.",
        "Clear `spec.suspend`, release the job in the scheduler, or"
        " [say whether to adopt the earlier run](../operations/recovery.md#when-a-job-is-held).",
    ),
}

FAILURES = {
    Reason.ERROR: Explanation(
        "The command itself failed. A plain `exit 137` counts as this, and not as `OOMKilled`.",
        "Read its log, as `jobferry logs JOB --failed` shows it. Then edit the job, or use"
        " `jobferry rerun JOB --failed`.",
    ),
    Reason.OOM_KILLED: Explanation(
        "The job passed its memory limit.",
        "Raise `resources.memory`, or add a [retry](../reference/batchjob.md#retry) with `memoryFactor`.",
    ),
    Reason.DEADLINE_EXCEEDED: Explanation(
        "The job reached its time limit.",
        "Raise `timeLimit`, or save a checkpoint on `timeLimitWarning` and retry.",
    ),
    Reason.CANCELLED: Explanation(
        "`spec.cancel`, or somebody on the site, ended the job. Grid Engine, LSF, PBS, Torque, ARC"
        " and a plain"
        " host do not always say when they end a job. On those, any TERM, INT or HUP that reaches"
        " the job script"
        " counts as a cancellation, even one from the command's own `kill 0`.",
        "To run it again, use `jobferry rerun`, which clears `spec.cancel`.",
    ),
    Reason.PREEMPTED: Explanation(
        "The scheduler ended or evicted the job.", "Add a retry rule, or use a queue that is not preempted."
    ),
    Reason.NODE_LOST: Explanation(
        "The job's node died or was cut off.",
        "Make sure that the node no longer runs the command, and rerun the job.",
    ),
    Reason.LOST: Explanation(
        "The job left no record of its end, and the scheduler's listings have shown it gone or ended for"
        " `accountingDelay`.",
        "Check that compute nodes can write to `workRoot`, and check the disk quota. On a slow site, raise"
        " `accountingDelay`.",
    ),
    Reason.START_ERROR: Explanation(
        "The command could not start.",
        "Check the program's path, `workingDir`, the streams' files and the backend's `prologue`.",
    ),
    Reason.STAGING_FAILED: Explanation(
        "[An input, an output or the image](files.md#failures) could not be moved.",
        "Check the URL that the message names and its credentials, and that the node can reach it."
        " An image also needs Apptainer on the node, which the backend's `setup` must put on the `PATH`.",
    ),
    Reason.QUEUE_TIMEOUT: Explanation(
        "The job did not start within `queueTimeout`.",
        "Raise `queueTimeout`, ask for less, or use another queue.",
    ),
    Reason.DEPENDENCY_FAILED: Explanation(
        "A job that this one needs ended the wrong way, or"
        " [the counterparts](pipelines.md#steps-that-follow-each-other-task-by-task) of some of"
        " its tasks did.",
        "Mend and rerun the job that the message names, and this one goes back to waiting.",
    ),
    Reason.REJECTED: Explanation(
        "The job never ran, because the scheduler, a site's plugin, the backend's `limits` or jobferry's own"
        " checks refused it.",
        "Change what the message names. `jobferry render` shows the submit command.",
    ),
    Reason.UNSUPPORTED: Explanation(
        "The job never ran, because its backend cannot honour a field.",
        "Remove the field that the message names, or use [a backend that has"
        " it](../reference/backends/README.md).",
    ),
    Reason.PRIVILEGED_DENIED: Explanation(
        "The job never ran, because it asked for"
        " [privileged mode](../reference/backends/pod.md#privileged-mode) where that is not allowed.",
        "Remove `privileged`, or ask an administrator for a ClusterBatchBackend with `allowPrivileged`.",
    ),
}

UNSEEN = "Start `jobferry operator`, or read its log."
"""For a job that has no reason, since no operator has seen it."""

_BY_NAME = {str(reason): one.remedy for reason, one in (WAITS | FAILURES).items()}


def remedy(reason: str | None) -> str | None:
    """Return what to do about a job with this reason, without links. None if nothing is amiss."""
    text = _BY_NAME.get(reason) if reason else UNSEEN
    return text and re.sub(r"\[([^]]*)\]\([^)]*\)", r"\1", text)
