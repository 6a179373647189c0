"""AWS Batch against stubbed replies. botocore holds each request and each reply to AWS's own model."""

import asyncio
import subprocess
from dataclasses import replace

import pytest
from botocore.stub import ANY, Stubber
from hypothesis import given, settings
from hypothesis import strategies as st

from jobferry.api.backend import BatchBackend
from jobferry.api.references import KeyReference
from jobferry.api.token import Token
from jobferry.backends.contract import BackendContext, Handle, Launch
from jobferry.backends.service.awsbatch import AwsBatch, client, requests
from jobferry.backends.service.gated import instance_of
from jobferry.errors import BackendError, Refusal
from jobferry.lifecycle.evidence import Ambiguous, Claim, Retryable, Stage
from jobferry.metrics import Meter
from jobferry.plan.resolved import ResolvedReferences
from tests.unit.builders import TOKEN, ending, job

SETTINGS = {"region": "eu-west-1", "secretName": "aws", "endpoint": "https://127.0.0.1:1"}
QUEUE = {
    "jobQueueName": "q",
    "jobQueueArn": "arn:q",
    "state": "ENABLED",
    "priority": 1,
    "computeEnvironmentOrder": [],
}
DEFINITION = {"jobDefinitionName": "d", "jobDefinitionArn": "arn:d", "revision": 1}
HANDLE = Handle(token=TOKEN, namespace="lab", name="align")


def backend(settings=None, **spec):
    async def read_secret(name):
        return {"AWS_ACCESS_KEY_ID": b"id\n", "AWS_SECRET_ACCESS_KEY": b"key\r\n"}

    spec |= {"type": "awsbatch", "awsbatch": SETTINGS | (settings or {})}
    resource = BatchBackend.model_validate({"metadata": {"name": "aws", "namespace": "lab"}, "spec": spec})
    return AwsBatch(
        resource, BackendContext(api=None, pods=None, read_secret=read_secret, meter=Meter("aws", "lab"))
    )


def launch(aws, resolved=None, **spec):
    one = job(**{"image": "busybox", "queue": "q", **spec})
    plan = aws.plan(one, resolved or ResolvedReferences.inline(one.spec))
    return Launch(handle=HANDLE, plan=plan, recorded_here=True)


@pytest.fixture
def aws():
    return backend()


@pytest.fixture
def stub(aws, monkeypatch):
    monkeypatch.setattr(client, "PAUSES", (0, 0))
    with Stubber(asyncio.run(aws.client.connect("batch"))) as stubber:
        yield stubber
        stubber.assert_no_pending_responses()


def described(native_id="7", **fields):
    usual = {"jobName": "n", "jobId": native_id, "jobQueue": "q", "jobDefinition": "d", "startedAt": 10**12}
    return usual | {"status": "RUNNING"} | fields


def recorded(native_id="7", token=TOKEN):
    return replace(HANDLE, token=token, native_id=native_id, instance=instance_of(native_id))


def observe(aws, stub, **fields):
    stub.add_response("describe_jobs", {"jobs": [described(**fields)]})
    return asyncio.run(aws.observe([recorded()]))[TOKEN]


def test_a_job_without_a_status_is_unreadable_and_not_gone(aws, monkeypatch):
    async def answer(*_, **__):
        return {"jobs": [{"jobId": "7"}]}

    # botocore's stub would refuse such an answer.
    monkeypatch.setattr(aws.client, "call", answer)
    assert asyncio.run(aws.observe([recorded()]))[TOKEN].is_garbled


def knows_the_definition(stub):
    stub.add_response("describe_job_definitions", {"jobDefinitions": []})
    stub.add_response("register_job_definition", DEFINITION)


@pytest.mark.parametrize(
    ("said", "container", "reason", "code"),
    [
        ("Essential container in task exited", {"exitCode": 3}, "Error", 3),
        ("Essential container in task exited", {"exitCode": 137}, "Error", 137),
        (
            "",
            {"exitCode": 137, "reason": "OutOfMemoryError: Container killed due to memory usage"},
            "OOMKilled",
            137,
        ),
        ("Job attempt duration exceeded timeout", {"exitCode": 0}, "DeadlineExceeded", 255),
        ("Host EC2 (instance i-0123456789abcdef0) terminated.", {}, "Preempted", 255),
        ("Your Spot Task was interrupted.", {"exitCode": 143}, "Preempted", 143),
        ("Task failed to start", {"reason": "CannotPullContainerError: not found"}, "StartError", 255),
        ("Cancelled by jobferry", {"exitCode": 143}, "Cancelled", 143),
    ],
)
def test_each_failure_gets_its_reason(aws, stub, said, container, reason, code):
    seen = observe(aws, stub, status="FAILED", statusReason=said, container=container)
    assert ending(seen)[:2] == (reason, code)


def test_success_privileges_and_a_queue_that_cannot_serve_show(aws, stub):
    done = observe(aws, stub, status="SUCCEEDED", container={"exitCode": 0, "privileged": True})
    assert (ending(done), done.privileged) == (("Completed", 0, None), True)
    stuck = observe(
        aws, stub, status="RUNNABLE", statusReason="MISCONFIGURATION:JOB_RESOURCE_REQUIREMENT - big"
    )
    assert (stuck.stage, stuck.reason) == (Stage.WAITING, "Unschedulable")


def test_jobs_are_described_by_hundreds_and_a_missing_one_may_have_run(aws, stub):
    handles = [recorded(str(number), f"{TOKEN}.{number}") for number in range(250)]
    for start in (0, 100, 200):
        ids = [handle.native_id for handle in handles[start : start + 100]]
        stub.add_response("describe_jobs", {"jobs": [described(one) for one in ids[1:]]}, {"jobs": ids})
    seen = asyncio.run(aws.observe(handles))
    assert [one.claim for one in seen.values() if one.stage is Stage.ABSENT] == [Claim.HELD] * 3


def test_a_lost_id_is_looked_for_on_every_page_of_every_queue(aws, stub):
    stub.add_response("describe_job_queues", {"jobQueues": [QUEUE], "nextToken": "a"}, {})
    stub.add_response(
        "describe_job_queues", {"jobQueues": [QUEUE | {"jobQueueArn": "arn:r"}]}, {"nextToken": "a"}
    )
    stub.add_response("list_jobs", {"jobSummaryList": [{"jobId": "1", "jobName": "theirs"}]})
    stub.add_response("list_jobs", {"jobSummaryList": [], "nextToken": "b"})
    ours = {"jobSummaryList": [{"jobId": "7", "jobName": f"{TOKEN}-align"}]}
    stub.add_response("list_jobs", ours, {"jobQueue": "arn:r", "filters": ANY, "nextToken": "b"})
    stub.add_response("describe_jobs", {"jobs": [described()]}, {"jobs": ["7"]})
    assert asyncio.run(aws.observe([HANDLE]))[TOKEN].native_id == "7"


def test_a_definition_is_reused_unless_somebody_has_changed_it(aws, stub):
    wanted = requests.definition(launch(aws).plan, aws.spec)
    stored = DEFINITION | {"type": "container", "containerProperties": wanted["containerProperties"]}
    changed = stored | {
        "jobDefinitionArn": "arn:x",
        "containerProperties": {"image": "busybox", "privileged": True},
    }
    stub.add_response("describe_job_definitions", {"jobDefinitions": [changed], "nextToken": "a"})
    stub.add_response("describe_job_definitions", {"jobDefinitions": [stored]})
    sizes = {"resources": {"cpu": 1.5, "memory": "3Gi", "gpu": 1}, "timeLimit": "1h"}
    second = replace(launch(aws, **sizes), handle=replace(HANDLE, token=Token("jfbbbbbbbbbbbb")))
    for one in (launch(aws), second):
        expected = requests.submission(one, aws.spec, "arn:d")
        stub.add_response("submit_job", {"jobName": "n", "jobId": one.handle.token}, expected)
    assert len(asyncio.run(aws.submit([launch(aws), second]))) == 2
    assert [one["value"] for one in expected["containerOverrides"]["resourceRequirements"]] == [
        "2",
        "3072",
        "1",
    ]
    assert (expected["timeout"], expected["retryStrategy"]) == (
        {"attemptDurationSeconds": 3600},
        {"attempts": 1},
    )


def test_a_throttled_call_is_tried_again_and_then_given_a_rest(aws, stub):
    def throttle(operation, times):
        for _ in range(times):
            stub.add_client_error(operation, "TooManyRequestsException", "Too Many Requests", 429)

    throttle("describe_jobs", 2)
    assert observe(aws, stub).stage is Stage.RUNNING
    throttle("describe_jobs", 3)
    with pytest.raises(BackendError, match="throttles"):
        asyncio.run(aws.observe([recorded()]))

    one = replace(launch(aws), handle=replace(HANDLE, token=Token("jfbbbbbbbbbbbb")))
    knows_the_definition(stub)
    throttle("submit_job", 3)
    assert [type(answer) for answer in asyncio.run(aws.submit([one])).values()] == [Retryable]
    stub.add_response("submit_job", {"jobName": "n", "jobId": "8"})
    assert asyncio.run(aws.submit([one]))[one.handle.token].native_id == "8"


def test_a_submission_that_may_have_landed_is_not_sent_again(aws, stub):
    assert isinstance(asyncio.run(aws.submit([replace(launch(aws), recorded_here=False)]))[TOKEN], Ambiguous)
    others = [
        replace(launch(aws), recorded_here=False, handle=recorded(token=TOKEN.task(n))) for n in range(3)
    ]
    assert len(asyncio.run(aws.submit(others))) == 3
    knows_the_definition(stub)
    stub.add_client_error("submit_job", "ServerException", "Oops", 500)
    for _ in range(2):
        assert isinstance(asyncio.run(aws.submit([launch(aws)]))[TOKEN], Ambiguous)
    assert asyncio.run(aws.stop([HANDLE], even_if_started=True)) == set()


def test_taking_back_never_terminates_and_the_log_tail_comes_from_cloudwatch(aws, stub):
    observe(aws, stub, container={"logStreamName": "d/default/1"})
    for operation, even_if_started in (("cancel_job", False), ("terminate_job", True)):
        stub.add_response(operation, {}, {"jobId": "7", "reason": ANY})
        asyncio.run(aws.stop([recorded()], even_if_started=even_if_started))
    with Stubber(asyncio.run(aws.client.connect("logs"))) as logs:
        wanted = {
            "logGroupName": "/aws/batch/job",
            "logStreamName": "d/default/1",
            "limit": ANY,
            "startFromHead": False,
        }
        logs.add_response("get_log_events", {"events": [{"message": "one"}, {"message": "two"}]}, wanted)
        assert asyncio.run(aws.log_tail(HANDLE)) == (["one\ntwo\n"], [])


def test_what_aws_cannot_do_is_refused_before_any_call(aws):
    secret = ResolvedReferences(env={"A": "x"}, secrets={"A": KeyReference(name="s", key="k")})
    fargate = backend({"platform": "FARGATE"}, allowPrivileged=True)
    for where, spec, words in (
        (aws, {"resolved": secret}, "from Secrets"),
        (aws, {"timeLimit": "30s"}, "below 1m"),
        (aws, {"script": "#" * 8000}, "characters"),
        (aws, {"env": [{"name": "AWS_BATCH_X"}]}, "AWS_BATCH_X"),
        (aws, {"queue": None}, "spec.queue"),
        (fargate, {"privileged": True}, "Fargate"),
    ):
        with pytest.raises(Refusal, match=words):
            launch(where, **spec)


def run(aws, **spec):
    command = requests.submission(launch(aws, **spec), aws.spec, "d")["containerOverrides"]["command"]
    assert all(command)
    return subprocess.run(command, capture_output=True)


@settings(max_examples=40)
@given(
    st.lists(
        st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=20), min_size=1, max_size=5
    )
)
def test_arguments_stay_text(words):
    assert run(backend(), command=["printf", "[%s]"], args=words).stdout.decode() == f"[{']['.join(words)}]"


def test_the_prologue_and_the_epilogue_cannot_turn_a_failure_into_a_success():
    around = backend(prologue="export A=before; cd /", epilogue="echo $JOBFERRY_EXIT_CODE; exit 0")
    done = run(around, script="#!/bin/sh\r\necho $A $PWD\r\nexit 3\r\n", workingDir="/usr")
    assert (done.returncode, done.stdout) == (3, b"before /usr\n3\n")
    assert [run(backend(prologue=text)).returncode for text in ("exit 0", "false", "true")] == [255, 255, 0]


def test_a_share_and_a_public_address_are_asked_for_only_where_they_are_set(aws):
    wanted = backend({"platform": "FARGATE", "shareIdentifier": "lab", "assignPublicIp": True})
    usual, sent = (one.preview([launch(one)]).parts for one in (aws, wanted))
    assert not {"shareIdentifier", "schedulingPriorityOverride"} & usual["request"].keys()
    assert (sent["request"]["shareIdentifier"], sent["request"]["schedulingPriorityOverride"]) == ("lab", 0)
    assert "networkConfiguration" not in usual["definition"]["containerProperties"]
    container = sent["definition"]["containerProperties"]
    assert container["networkConfiguration"] == {"assignPublicIp": "ENABLED"}
    private = {"containerProperties": container | {"networkConfiguration": {"assignPublicIp": "DISABLED"}}}
    assert requests.is_same(private, usual["definition"])
    assert not requests.is_same(private, sent["definition"])
    with Stubber(asyncio.run(wanted.client.connect("batch"))) as stub:
        knows_the_definition(stub)
        expected = sent["request"] | {"jobDefinition": "arn:d"}
        stub.add_response("submit_job", {"jobId": "7", "jobName": "n"}, expected)
        assert asyncio.run(wanted.submit([launch(wanted)]))[TOKEN].native_id == "7"
