"""What slurmrest, arc and awsbatch make of bad credentials and bad answers, and how they keep to Once."""

import base64
import json
import re
import secrets
from pathlib import Path

import pytest

from jobferry.sandbox.certificates import Authority
from jobferry.sandbox.directories import unused_directory
from tests.harness import crash
from tests.harness.cli import Cli
from tests.harness.front import Message, page
from tests.harness.waiting import eventually
from tests.targets.arc import ArcTarget
from tests.targets.awsbatch import AwsBatchTarget
from tests.targets.slurmrest import SlurmRestTarget

KINDS = {kind.type: kind for kind in (SlurmRestTarget, ArcTarget, AwsBatchTarget)}


def on(*names):
    cases = [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]
    return pytest.mark.parametrize("target", cases, indirect=True)


@pytest.fixture
def target(request, servers):
    return servers.target(KINDS[request.param])


@pytest.fixture
def rig(namespace, operator, target):
    return target.rig(namespace, operator)


def jwt(expiry):
    return f"e30.{base64.urlsafe_b64encode(json.dumps({'exp': expiry}).encode()).decode().rstrip('=')}.c2ln"


@on("slurmrest", "arc")
def test_a_bad_answer_makes_the_backend_not_ready_and_changes_no_job(namespace, rig, target):
    job = target.job(namespace, command=["sleep", "600"])
    before = job.shows(phase="Running")
    lacking = "AdminDomain cannot be read" if target.type == "arc" else "something else"
    for fault, reason, words in (
        (page(500), "SchedulerDown", "500"),
        (page(200), "UnreadableReply", "HTML"),
        (page(503), "SchedulerDown", "503"),
        (page(302, Location=rig.front.url), "UnreadableReply", "302 Found, and redirects"),
        (page(401), "AuthenticationFailed", "401"),
        (lambda request, forward: Message(b'{"hello": 1}'), "UnreadableReply", lacking),
        (lambda request, forward: None, "Unreachable", "no whole answer"),
        (page(429, **{"Retry-After": "1"}), "RateLimited", "429"),
    ):
        rig.front.fault = fault
        message = rig.backend.shows(reason)["message"]
        assert words in message
        assert "s3cr3t" not in message
    rig.front.fault = None
    rig.backend.shows("Ready")
    job.is_still(before)


@on("slurmrest", "arc")
def test_a_server_that_asks_for_a_rest_gets_no_request_meanwhile(namespace, operator, rig, target):
    rig.front.fault = page(429, **{"Retry-After": "600"})
    assert "429" in rig.backend.shows("RateLimited")["message"]
    asked = len(rig.front.requests)
    operator.await_polls(namespace, 3)
    assert len(rig.front.requests) == asked


@on("slurmrest", "arc")
def test_a_server_is_trusted_only_by_the_given_authority_and_its_name(namespace, target, tmp_path):
    stranger, url = Authority(tmp_path).certificate.read_text(), target.settings(None)["url"]
    saved = f"# Autorité\r\n{stranger}{target.settings(None)['caBundle']}".replace("\n", "\r\n")
    for name, settings, reason in (
        ("other", {"caBundle": stranger}, "UntrustedCertificate"),
        ("misnamed", {"url": url.replace("127.0.0.1", "localhost")}, "UntrustedCertificate"),
        ("garbage", {"caBundle": "hello"}, "InvalidSpec"),
        ("saved", {"caBundle": saved}, "Ready"),
    ):
        target.backend(namespace, name, **{target.type: settings}).shows(reason)


@on("slurmrest")
def test_https_to_a_plain_port_is_named_as_such(namespace, target):
    backend = target.backend(namespace, slurmrest={"url": f"https://127.0.0.1:{target.slurm.port}"})
    assert "does not speak TLS" in backend.shows("Unreachable")["message"]


@on("slurmrest", "arc")
def test_a_twin_of_the_recorded_job_never_starts(namespace, operator, rig, target):
    """The first submission is held up until its successor is recorded."""
    held = []

    def hold(request, forward):
        if held or not re.search(target.submission, request.line):
            return forward(request)
        held.append(request)
        return None

    rig.front.fault = hold
    wait, go_on = target.gate()
    job = target.job(namespace, script=f"echo ran; {wait}")
    job.until(lambda status: status.get("nativeId"))
    twin = json.loads(rig.front.forward(held[0]).body)
    operator.await_polls(namespace, 3)
    go_on()
    assert job.outcome() == ("Completed", 0)
    assert target.outputs(job) == ["ran"]
    job.delete()
    eventually(lambda: not target.is_live({"nativeId": str(twin.get("job_id") or twin["job"]["id"])}))


@on("slurmrest", "arc")
def test_a_crash_between_submitting_and_starting_runs_each_command_once(namespace, operator, target):
    target.backend(namespace).shows("Ready")
    jobs = []
    for moment in ("before-id", "after-id"):
        operator.start(program=crash.program(moment, f"crash-{moment}"))
        jobs.append(target.job(namespace, f"crash-{moment}", command=["echo", "ran"], array={"count": 2}))
        eventually(lambda: not operator.running)
    operator.start()
    for job in jobs:
        assert job.outcome() == ("Completed", 0)
        assert target.outputs(job) == ["ran", "ran"]


@on("slurmrest", "arc")
def test_files_are_staged_and_no_secret_stays_behind(servers, namespace, target):
    s3, key = servers.s3(), f"{namespace.name}/words"
    s3.put(key, b"pear\n")
    namespace.secret("s3", s3.secret("127.0.0.1"))
    namespace.secret("mine", {"word": "open-sesame"})
    target.backend(namespace, setup=servers.curl_setup())
    spec = {
        "script": "cat words >out; wc -c <secret >>out",
        "inputs": [
            {"path": "words", "url": f"s3://data/{key}", "secretName": "s3"},
            {"path": "secret", "secretKeyRef": {"name": "mine", "key": "word"}},
        ],
    }
    good, bad = (
        target.job(
            namespace, **spec, outputs=[{"path": path, "url": f"s3://data/{key}.out", "secretName": "s3"}]
        )
        for path in ("out", "absent")
    )
    assert good.outcome() == ("Completed", 0)
    assert s3.get(f"{key}.out") == b"pear\n11\n"
    assert bad.outcome() == ("StagingFailed", 255)
    assert "absent" in bad.status["message"]
    left = {file.name for file in target.files(good.status, "jf*/*")}
    assert "exit" in left
    assert not any(re.match("command|credentials|input", name) for name in left)
    assert [file.name for file in target.files(good.status, "run-1/*") if file.name != "words"] == ["out"]
    stolen = target.job(namespace, command=["env"], envFrom=[{"secretRef": {"name": target.type}}])
    assert stolen.outcome() == ("Rejected", 255)


@on("slurmrest")
def test_a_cancelled_job_ends_at_once_and_leaves_no_secret(namespace, target):
    namespace.secret("mine", {"word": "open-sesame"})
    target.backend(namespace)
    job = target.job(namespace, script="echo on; exec sleep 600", envFrom=[{"secretRef": {"name": "mine"}}])
    job.until(lambda status: status["phase"] == "Running" and target.output(job))
    job.patch({"cancel": True})
    assert job.outcome() == ("Cancelled", 143)
    files = [file for file in target.files(job.status, "**/*") if file.is_file()]
    assert files
    assert [file.name for file in files if b"open-sesame" in file.read_bytes()] == []


@on("slurmrest")
def test_a_token_that_expires_is_replaced_without_a_restart(namespace, rig, target):
    wait, go_on = target.gate()
    job = target.job(namespace, script=f"{wait}; exit 3")
    job.shows(phase="Running")
    namespace.secret(target.type, {"token": target.slurm.token(seconds=3)})
    rig.backend.patch({"maxJobs": 9})
    assert "expired at" in rig.backend.shows("TokenExpired")["message"]
    namespace.secret(target.type, {"token": jwt(2**32)})
    assert "does not accept the token" in rig.backend.shows("AuthenticationFailed")["message"]
    go_on()
    namespace.secret(target.type, target.credentials())
    assert job.outcome() == ("Error", 3)
    assert "eyJ" not in namespace.kubectl("get", "bj,bb,events", "-o", "yaml")


@on("slurmrest")
def test_slurm_gets_what_the_fields_and_directives_ask_for(namespace, operator, target):
    target.backend(namespace).shows("Ready")
    resources = {"cpu": 2, "memory": "1Gi", "gpu": 1, "gpuModel": "a100", "tasksPerNode": 3}
    job = target.job(namespace, script="#SBATCH -t 1:30:00 --nice=7\n#SBATCH -H\ntrue", resources=resources)
    shown = target.slurm.run(
        "scontrol", "-o", "show", "job", job.shows(reason="Held")["nativeId"]
    ).stdout.split()
    wanted = {"TimeLimit=01:30:00", "Nice=7", "CPUs/Task=2", "MinMemoryNode=1G", "NumTasks=3", "Requeue=0"}
    assert wanted | {"TresPerNode=gres/gpu:a100:1"} <= set(shown)
    odd = target.job(namespace, command=["true"], nativeArgs=["--begin=now+1hour"])
    assert odd.outcome() == ("Unsupported", 255)
    cli = Cli(operator.kubeconfig)
    assert re.search(
        r'"time_limit": \{[^}]*"number": 90\b', cli("render", "-n", namespace.name, job.name).stdout
    )
    assert "on the site" in cli("run", "-n", namespace.name, "--backend=site", "--", "true").stderr
    assert "on the site" in cli("logs", "-n", namespace.name, job.name, code=1).stderr
    assert "ok       service" in cli("doctor", "-n", namespace.name, "site").stdout


@on("slurmrest")
def test_without_scontrol_on_the_node_the_exit_code_still_tells_the_truth(namespace, target):
    # The host may have Slurm installed.
    programs = unused_directory(target.servers.directory, "no-scontrol")
    for program in Path("/usr/bin").iterdir():
        if program.name != "scontrol":
            (programs / program.name).symlink_to(program)
    target.backend(namespace, setup=f"PATH={programs}")
    target.backend(namespace, "broken", setup="false")
    warned = {"timeLimit": "10m", "timeLimitWarning": {"before": "9m58s"}}
    jobs = {
        ("Completed", 0): target.job(namespace, command=["true"]),
        ("Error", 137): target.job(namespace, script="exit 137"),
        ("Error", 255): target.job(namespace, script="trap 'exit 0' INT; sleep 600 & wait", **warned),
    }
    assert [job.outcome() for job in jobs.values()] == list(jobs)
    assert target.job(namespace, backend="broken", command=["true"]).result()["phase"] == "Failed"


@pytest.mark.xdist_group("slurmrest-accounting")
def test_accounting_knows_the_jobs_that_slurm_has_forgotten(servers, namespace, operator):
    target = servers.target(SlurmRestTarget, accounting=True)
    rig = target.rig(namespace, operator, accountingDelay="1m")
    wait, go_on = target.gate()
    jobs = {
        ("Completed", 0): target.job(namespace, script=wait),
        ("Error", 3): target.job(namespace, script=f"{wait}; exit 3"),
    }
    for job in jobs.values():
        job.shows(phase="Running")

    def unlisted(request, forward):
        nothing = Message(b'{"meta": {}, "errors": [], "jobs": []}')
        return nothing if re.search(target.listing, request.line) else forward(request)

    rig.front.fault = lambda request, forward: (
        page(400)(request, forward) if "slurmdb" in request.line else unlisted(request, forward)
    )
    go_on()
    for job in jobs.values():
        job.until(lambda status: "answered with 400" in status["nativeState"])
    rig.front.fault = unlisted
    assert [job.outcome() for job in jobs.values()] == list(jobs)


@on("slurmrest")
def test_what_a_proxy_or_slurm_keeps_refusing_is_shown(namespace, rig, target):
    refusal = Message(b'{"meta": {}, "errors": [{"error": "Access denied caf\xe9"}]}', 500)
    rig.front.fault = lambda request, forward: (
        refusal if re.search(target.admission, request.line) else forward(request)
    )
    gated = target.job(namespace, script="echo $SLURM_CPUS_PER_TASK", nativeArgs=["-c3"])
    gated.until(lambda status: "Access denied caf" in status["message"])
    rig.front.fault = lambda request, forward: (
        page(413)(0, 0) if "submit" in request.line else forward(request)
    )
    large = target.job(namespace, command=["true"])
    assert (gated.outcome(), target.output(gated)) == (("Completed", 0), "3\n")
    assert large.outcome() == ("Rejected", 255)
    assert "413" in large.status["message"]


@on("arc")
def test_a_start_that_arc_only_guesses_and_a_record_that_is_late_mislead_nothing(namespace, rig, target):
    def guess(request, forward):
        answer = forward(request)
        if "action=status" in request.line:
            answer.body = answer.body.replace(b"ACCEPTED", b"RUNNING")
        return answer

    rig.front.fault = guess
    (waiting,) = target.waiting_jobs(namespace, 1, command=["true"], queueTimeout="5s")
    waiting.until(lambda status: status.get("attempt", {}).get("withdrawing"))
    failures = [page(404), page(500)]
    rig.front.fault = lambda request, forward: (
        failures.pop()(0, 0) if failures and request.line.endswith("/exit") else forward(request)
    )
    rig.backend.patch({"accountingDelay": "1m"})
    assert waiting.outcome() == ("QueueTimeout", 255)
    assert target.job(namespace, command=["true"]).outcome() == ("Completed", 0)
    assert not failures


@on("arc")
def test_a_certificate_must_be_whole_current_and_known_to_the_site(namespace, rig, target, tmp_path):
    backend, arex = target.backend(namespace, "direct"), target.arex
    good = target.credentials()
    for secret, reason in (
        (target.credentials(arex.authority.issue("old", "CN=alice", days=-0.5)), "CertificateExpired"),
        ({**good, "tls.key": "hello"}, "InvalidCredentials"),
        (target.credentials(Authority(tmp_path).issue("forged", "CN=alice")), "AuthenticationFailed"),
        ({"tls.crt": good["tls.crt"] + good["tls.key"]}, "Ready"),
        ({"token": jwt(1)}, "TokenExpired"),
    ):
        namespace.secret(target.type, secret)
        backend.patch({"maxJobs": len(str(secret))})
        backend.shows(reason)
    namespace.secret(target.type, {"token": "opaque\n"})
    rig.backend.patch({"maxJobs": 9})
    eventually(lambda: rig.front.requests[-1].headers.get("Authorization") == "Bearer opaque")


@on("arc")
def test_logs_and_results_come_from_the_session_which_follows_the_deletion_policy(
    namespace, operator, target
):
    target.backend(namespace)
    namespace.secret("mine", {"word": "open-sesame"})
    job = target.job(
        namespace,
        script='echo "try $JOBFERRY_ATTEMPT"; echo "$word" >&2; echo 42 >n; exit 3',
        envFrom=[{"secretRef": {"name": "mine"}}],
        outputs=[{"path": "n", "result": "count"}],
        retry=[{"limit": 1}],
    )
    status = job.result()
    assert (status["exitCode"], status["logTail"], status["results"]) == (3, "try 2\n***\n", {"count": "42"})
    operator.start()
    logs = ("logs", "-n", namespace.name, job.name)
    assert Cli(operator.kubeconfig)(*logs).stdout == "try 2\n"
    assert Cli(operator.kubeconfig)(*logs, "--attempt=1").stdout == "try 1\n"
    assert len(target.files(status, "jf*")) == 2
    kept = target.job(namespace, script="echo result >r", envFrom=[{"secretRef": {"name": "mine"}}])
    before = kept.result()
    assert len(target.files(before, "jf*/masks")) == 1
    job.patch({"deletionPolicy": "Delete"})
    for one in (job, kept):
        one.delete()
        one.gone()
    eventually(lambda: not target.files(status, "jf*"))
    assert [len(target.files(before, pattern)) for pattern in ("run-1/r", "jf*/masks")] == [1, 0]
    assert "FolderLeft" not in operator.output().partition(kept.name)[2]


@on("arc")
def test_one_bad_answer_loses_neither_the_log_nor_the_results(namespace, operator, rig, target):
    def failing(*faults):
        """Each is a pattern for a request, and the answer that the next such request gets."""
        left = list(faults)

        def answer(request, forward):
            # The Secret changes as the job is submitted, so only the site knows what it was given.
            if "action=new" in request.line:
                namespace.secret("mine", {"word": secrets.token_hex()})
            if left and re.search(left[0][0], request.line):
                return left.pop(0)[1](request, forward)
            return forward(request)

        rig.front.fault = answer
        status = target.job(
            namespace,
            script='echo "$word"; echo 42 >n; exit 3',
            envFrom=[{"secretRef": {"name": "mine"}}],
            outputs=[{"path": "n", "result": "count"}],
        ).result()
        assert not left
        return status.get("logTail"), status["results"]["count"]

    namespace.secret("mine", {"word": "open-sesame"})
    down, gone = ("/masks$", page(500)), ("/masks$", page(404))
    for fault in (("^HEAD .*/stdout$", page(404)), ("^GET .*/stdout$", page(404)), down, gone):
        assert failing(fault) == ("***\n", "42")
    for fault, why in ((down, "could not be read: .* 500"), (gone, "is withheld")):
        log_tail, result = failing(fault, fault)
        assert (log_tail, "withheld" in result) == (None, True)
        assert re.search(f"BatchJob {namespace.name}/.*: Its log {why}", operator.output())


@on("arc")
def test_without_a_shared_session_folder_a_queued_job_is_left_alone(namespace, operator, target):
    target.backend(namespace, arc={"sharedSessionDir": False})
    assert target.job(namespace, command=["true"], queueTimeout="1h").outcome() == ("Unsupported", 255)
    (job,) = target.waiting_jobs(namespace, 1, command=["true"])
    native_id = job.shows(phase="Queued")["nativeId"]
    eventually(lambda: (target.arex.directory / "session" / native_id / "gate").exists())
    job.patch({"suspend": True})
    operator.await_polls(namespace, 4)
    assert job.shows(phase="Queued")["nativeId"] == native_id


@on("awsbatch")
def test_aws_jobs_share_a_definition_and_report_privileged_mode(namespace, cluster, target):
    cluster.kubectl("apply", "-f", "-", stdin=json.dumps(_secret("aws-for-all", target.credentials())))
    settings = {**target.settings(None), "secretName": "aws-for-all"}
    shared = namespace.cluster_backend({"type": "awsbatch", "awsbatch": settings, "allowPrivileged": True})
    target.backend(namespace)
    image = f"localhost/{namespace.name}"
    jobs = [target.job(namespace, command=["echo", word], image=image) for word in "abc"]
    jobs.append(target.job(namespace, backend=shared.name, command=["id"], image=image, privileged=True))
    assert [job.result()["privileged"]["granted"] for job in jobs] == [False, False, False, True]
    assert {job.status["reason"] for job in jobs} == {"Completed"}
    stored = target.moto.batch.describe_job_definitions()["jobDefinitions"]
    assert sum(one["containerProperties"]["image"] == image for one in stored) == 2
    assert target.job(namespace, command=["id"], privileged=True).outcome() == ("PrivilegedDenied", 255)


@on("awsbatch")
def test_an_aws_job_whose_id_is_lost_is_found_by_its_name(namespace, operator, rig, target):
    lost = rig.with_lost_answer(lambda: target.job(namespace, command=["true"]))
    assert lost.outcome() == ("Completed", 0)
    operator.start(program=crash.program("before-id", "crashed"))
    crashed = target.job(namespace, "crashed", command=["true"])
    eventually(lambda: not operator.running)
    operator.start()
    assert crashed.outcome() == ("Completed", 0)
    assert sum(target.submission in request.line for request in rig.front.requests) == 2


@on("awsbatch")
def test_a_bad_answer_from_aws_makes_the_backend_not_ready(namespace, rig):
    def error(code):
        return lambda request, forward: Message(b'{"message": "no"}', 403, {"x-amzn-ErrorType": code})

    for number, (fault, reason) in enumerate(
        [
            (page(200), "UnreadableReply"),
            (page(500), "SchedulerDown"),
            (error("ExpiredTokenException"), "TokenExpired"),
            (error("UnrecognizedClientException"), "AuthenticationFailed"),
            (page(429), "RateLimited"),
            (None, "Ready"),
        ]
    ):
        rig.front.fault = fault
        rig.backend.patch({"maxJobs": number + 1})
        assert "s3cr3t" not in rig.backend.shows(reason)["message"]


@on("awsbatch")
def test_a_namespaced_backend_never_borrows_the_operators_identity(namespace, operator, target):
    operator.start(env={"AWS_ACCESS_KEY_ID": "AKIAOPERATOR", "AWS_SECRET_ACCESS_KEY": "x"})
    front = target.new_front()
    namespace.secret("half", {"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""})
    target.backend(namespace, "empty", front, awsbatch={"secretName": "half"}).shows("InvalidCredentials")
    target.backend(namespace, "absent", front, awsbatch={"secretName": "none"}).shows("MissingReference")
    target.backend(namespace, "own", front).shows("Ready")
    assert not any("AKIAOPERATOR" in request.headers["Authorization"] for request in front.requests)
    namespace.cluster_backend({"type": "awsbatch", "awsbatch": target.settings(front)}).shows("Ready")
    assert any("AKIAOPERATOR" in request.headers["Authorization"] for request in front.requests)


@on("slurmrest", "awsbatch")
def test_allowed_hosts_limit_where_a_namespaced_backend_connects(namespace, operator, target):
    front = target.new_front()
    operator.start("--allowed-hosts=127.0.0.2/32")
    backend = target.backend(namespace, front=front)
    backend.shows("HostNotAllowed")
    assert not front.requests
    operator.start("--allowed-hosts=127.0.0.1/32")
    backend.shows("Ready")


def _secret(name, values):
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
