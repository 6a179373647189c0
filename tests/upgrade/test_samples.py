"""What earlier operators stored still opens, and runs nothing again. `make upgrade` recorded the samples."""

import asyncio
import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import pytest
import yaml

from jobferry.api import formats, names
from jobferry.api.job import BatchJob
from jobferry.api.token import Token
from jobferry.backends.pod import reading
from jobferry.backends.scheduler.driver import ListedJob
from jobferry.backends.scheduler.files import SharedFolderFiles
from jobferry.backends.scheduler.submitting import folder_of
from jobferry.backends.scheduler.tracing import trace
from jobferry.controller.job.attempts import live_attempts
from jobferry.jobscript.layout import AttemptFolder, JobFolder
from jobferry.jobscript.site import Site
from jobferry.jobscript.submission import Submission
from jobferry.lifecycle.decide import decide
from jobferry.lifecycle.evidence import Observation, Stage
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Shell
from tests.harness.cluster import GROUP
from tests.unit.builders import TOKEN, VIEW, listed
from tests.upgrade.samples import ROOT

FOLDER = Path(__file__).with_name("samples")


def samples(pattern):
    paths = sorted(FOLDER.glob(f"*/{pattern}.json"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: f"{path.parent.name}/{path.stem}")


class Sample:
    def __init__(self, path, root):
        stored = json.loads(path.read_text().replace(ROOT, str(root)))
        self.body, self.pods = stored["job"], stored["pods"]
        self.job = BatchJob.model_validate(self.body)
        self.place = (self.job.status.array or self.job.status.attempt).placement
        self.now = datetime.fromisoformat(self.body["status"]["conditions"][0]["lastTransitionTime"])
        for name, text in stored["files"].items():
            Path(self.place.folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(self.place.folder, name).write_text(text)
        self.site = Site(Shell(LocalTransport()), str(root), "uid")
        self.site.root = str(root)

    def decide(self, evidence):
        view = replace(VIEW, placement=self.place, noun="Pod" if self.pods else "Slurm job")
        return decide(self.job, view, evidence, now=self.now, token=TOKEN)

    def observe(self, handle):
        if self.pods:
            (pod,) = (
                one for one in self.pods if one["metadata"]["labels"][names.TOKEN_LABEL] == handle.token
            )
            return reading.observe(pod, self.now)
        traces = asyncio.run(self.site.read([folder_of(handle)]))[handle.token]
        assert traces.holder
        running = Observation(stage=Stage.RUNNING, native_id=traces.holder, native_state="RUNNING")
        return trace(handle, [ListedJob(handle.token, running)], traces, has_history=False)


def test_each_format_has_samples():
    assert {path.name for path in FOLDER.iterdir()} == set(map(str, range(1, formats.FORMAT + 1)))


@samples("*")
def test_no_field_of_a_status_is_lost(path, tmp_path):
    sample = Sample(path, tmp_path)
    assert formats.later_status(sample.body) is None
    assert sample.body["status"].items() <= sample.job.status.to_json().items()


@samples("*-finished*")
def test_a_finished_job_is_neither_run_nor_written(path, tmp_path):
    sample = Sample(path, tmp_path)
    decision = sample.decide({})
    assert (decision.status, decision.action, decision.task_actions) == (sample.job.status, None, {})


@samples("*-unfinished*")
def test_an_unfinished_job_is_taken_up_where_it_was(path, tmp_path):
    sample = Sample(path, tmp_path)
    live = list(live_attempts(sample.job))
    assert len(live) == (2 if sample.job.spec.array else 1)
    decision = sample.decide({handle.token: listed(sample.observe(handle)) for _, handle in live})
    # Formats before 4 did not name a running job's nodes.
    status = decision.status.but(nodes=sample.job.status.nodes)
    assert (status, decision.action, decision.task_actions) == (sample.job.status, None, {})


@samples("slurm-unfinished*")
def test_a_receipt_still_stands_in_for_a_second_submission(path, tmp_path):
    sample = Sample(path, tmp_path)
    first = folder_of(next(live_attempts(sample.job))[1])
    again = Submission(folder=first, number=1, files={"job.sh": ""}, command="exit 9", work_dir=None)
    assert asyncio.run(sample.site.submit([again], ""))[first.token].status == 0


@samples("slurm-finished*")
def test_the_records_of_a_folder_are_found_and_read(path, tmp_path):
    sample = Sample(path, tmp_path)
    for index, code in enumerate([0, 1, 2]) if sample.job.spec.array else [(None, 3)]:
        files = SharedFolderFiles(Shell(LocalTransport()), sample.site)
        (token,) = asyncio.run(files.attempts(sample.place.folder, 1, index or 0))
        traces = asyncio.run(sample.site.read([AttemptFolder(JobFolder(sample.place.folder), Token(token))]))
        assert traces[token].record.exit_code == code


def test_the_api_server_takes_and_keeps_what_it_once_did(cluster):
    """In a dry run, so that no operator sees them."""
    for document in yaml.safe_load_all(Path(__file__).with_name("accepted.yaml").read_text()):
        where = (*GROUP, "default", f"{document['kind'].lower()}s")
        create = cluster.custom.create_namespaced_custom_object
        if document["kind"].startswith("Cluster"):
            create, where = cluster.custom.create_cluster_custom_object, (*GROUP, where[-1])
        stored = create(*where, document, dry_run="All", field_validation="Strict")
        assert stored["spec"].keys() >= document["spec"].keys()
