"""The API server in memory, on which tests/controller runs, does what the real one does."""

from jobferry.api import names
from tests.rig.api import MemoryServer
from tests.rig.namespace import MemoryNamespace
from tests.rig.timeline import Timeline


def story(namespace):
    """What a client sees of a job after each of the steps that the operator relies on."""
    job, seen = namespace.job({"backend": "none", "command": ["true"]}, "one"), []

    def note():
        body = job.get()
        metadata = body and body["metadata"]
        changed = bool(body and seen and seen[-1]["version"] != metadata["resourceVersion"])
        seen.append(
            body
            and {
                "version": metadata["resourceVersion"],
                "facts": (changed, metadata["generation"], "deletionTimestamp" in metadata, body["status"]),
            }
        )

    for step in (
        lambda: None,
        lambda: job.patch(finalizers=[names.FINALIZER]),
        lambda: job.patch({"timeLimit": "1h"}),
        lambda: job.patch({"timeLimit": "1h"}),
        lambda: namespace.call("patch", "batchjobs", "one", {"status": {"phase": "Failed"}}),
        job.delete,
        job.delete,
        lambda: job.patch(finalizers=[]),
    ):
        step()
        note()
    return [one and one["facts"] for one in seen]


def test_versions_generations_and_finalizers_are_alike(namespace, operator):
    operator.kill()
    timeline = Timeline()
    assert story(MemoryNamespace(MemoryServer(), timeline, "lab")) == story(namespace)
    timeline.close()
