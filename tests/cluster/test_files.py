"""Inputs, outputs, images and scratch space, from the manifest to the status."""

import base64
import secrets
from pathlib import Path

import pytest
import yaml

from jobferry.sandbox.node import IMAGE, NODE_ADDRESS, STAGING_IMAGE
from tests.harness.waiting import eventually
from tests.servers import web as web_server

pytestmark = pytest.mark.xdist_group("staging")
EXAMPLE = Path(__file__).parents[2] / "manifests/examples/files.yaml"


@pytest.fixture
def site_settings(servers):
    setup = f"{servers.curl_setup()} JOBFERRY_RETRY_PAUSES=0\nPATH=$PATH:{servers.apptainer().parent}"
    # /dev/fuse is root's here, so the image cannot be mounted.
    return {"setup": setup, "apptainer": {"args": ["--unsquash"]}}


@pytest.fixture
def image(servers, slurm):
    archive = servers.directory / "busybox.tar"
    archive.write_bytes((servers.node().directory / "busybox.tar").read_bytes())
    return f"docker-archive:{archive}"


@pytest.fixture(params=["Node", "Login", "pod"])
def place(request, servers, namespace, slurm, pods, site_settings):
    """A target with a backend named site, and a Secret named s3."""
    if request.param == "pod":
        servers.staging_node()
        pods.backend(namespace, pod={"stagingImage": STAGING_IMAGE})
    else:
        slurm.backend(namespace, stageOn=request.param, **site_settings)
    namespace.secret("s3", servers.s3().secret(NODE_ADDRESS if request.param == "pod" else "127.0.0.1"))
    return pods if request.param == "pod" else slurm


def test_the_example_goes_from_s3_through_a_container_to_a_second_job(servers, namespace, place, image):
    s3, prefix = servers.s3(), secrets.token_hex(4)
    s3.put(f"{prefix}/words.txt", b"pear\napple\nfig\n")
    jobs = []
    for document in yaml.safe_load_all(EXAMPLE.read_text().replace("my-bucket", f"data/{prefix}")):
        spec = document["spec"] | {"backend": "site", "image": IMAGE if place.type == "pod" else image}
        jobs.append(namespace.job(spec, document["metadata"]["name"]))
    assert [job.outcome(240) for job in jobs] == [("Completed", 0)] * 2
    assert [job.status["results"] for job in jobs] == [{"count": "3"}, {"first": "apple"}]
    assert s3.get(f"{prefix}/out/sorted.txt") == b"apple\nfig\npear\n"


def test_failures_of_staging_and_of_the_command_are_told_apart(servers, namespace, place):
    prefix, store = secrets.token_hex(4), {"secretName": "s3"}
    retry = [{"reasons": ["StagingFailed"], "limit": 1}]
    tool = base64.b64encode(b"#!/bin/sh\ncat key >log; cat key; echo oops >&2; exit 3\n\0\xff%s").decode()
    namespace.apply(
        {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "c"}, "binaryData": {"tool": tool}}
    )
    namespace.secret("access", {"key": "hunter2\n"})
    failing = place.job(
        namespace,
        command=["./tool"],
        inputs=[
            {"path": "tool", "configMapKeyRef": {"name": "c", "key": "tool"}, "mode": "0755"},
            {"path": "key", "secretKeyRef": {"name": "access", "key": "key"}},
        ],
        outputs=[{"path": "log", "url": f"s3://data/{prefix}/", "result": "log", **store}],
    )
    no_input = place.job(
        namespace, command=["true"], retry=retry, inputs=[{"path": "x", "url": "s3://data/absent", **store}]
    )
    no_output = place.job(
        namespace, command=["true"], retry=retry, outputs=[{"path": "*.bam", "url": "s3://data/", **store}]
    )
    assert failing.outcome() == ("Error", 3)
    assert (sorted(failing.status["logTail"].split()), failing.status["results"]) == (
        ["***", "oops"],
        {"log": "*** (withheld, since it holds the value of a Secret)"},
    )
    assert servers.s3().get(f"{prefix}/log") == b"hunter2\n"
    for job, words, attempts in (
        (no_input, "s3://data/absent to x: HTTP 404", 2),
        (no_output, "*.bam matches no", 1),
    ):
        assert job.outcome() == ("StagingFailed", 255)
        assert (words in job.status["message"], len(job.status["attempts"])) == (True, attempts)


def test_only_a_command_that_succeeds_replaces_an_object(servers, namespace, place):
    s3, prefix = servers.s3(), secrets.token_hex(4)
    for code, kept in ((3, b"old"), (0, b"new")):
        s3.put(f"{prefix}/out", b"old")
        outputs = [{"path": "out", "url": f"s3://data/{prefix}/", "secretName": "s3"}]
        job = place.job(namespace, script=f"printf new >out; exit {code}", outputs=outputs)
        assert (job.result()["exitCode"], s3.get(f"{prefix}/out")) == (code, kept)


def test_each_task_moves_its_own_files(servers, namespace, place):
    s3, prefix = servers.s3(), secrets.token_hex(4)
    s3.put(f"{prefix}/a", b"1")
    url, store = f"s3://data/{prefix}/$(UID)", {"secretName": "s3"}
    job = place.job(
        namespace,
        script="cat in in >out",
        array={"items": [{"UID": "a"}, {"UID": "absent"}]},
        inputs=[{"path": "in", "url": url, **store}],
        outputs=[{"path": "out", "url": f"{url}.$(JOBFERRY_INDEX)", **store}],
    )
    assert job.outcome() == ("StagingFailed", 255)
    assert (job.status["tasks"]["failedIndexes"], s3.get(f"{prefix}/a.0")) == ("1", b"11")


@pytest.mark.parametrize("place", ["Login", "pod"], indirect=True)
def test_a_task_gets_its_counterparts_files_alone_and_a_removed_row_gives_none(namespace, place):
    def delivered(path):
        return [{"path": path, "url": f"s3://data/{secrets.token_hex(4)}/", "secretName": "s3"}]

    array, inputs = {"key": "S", "items": [{"S": "a b"}, {"S": "c"}]}, [{"path": "in", "fromJob": "first"}]
    first = place.job(namespace, "first", script='touch "$S.txt"', array=array, outputs=delivered("*.txt"))
    follows = {"dependsOn": [{"name": "first", "perTask": True}], "array": array, "inputs": inputs}
    second = place.job(namespace, script='[ "$(ls in/)" = "$S.txt" ]', **follows)
    assert second.outcome(240) == ("Completed", 0)
    first.patch({"array": {"items": array["items"][1:]}})
    script, listing = "find in/ -name '*.txt' | sed 's,.*/,,' >list", [{"path": "list", "result": "list"}]
    assert place.job(namespace, script=script, inputs=inputs, outputs=listing).result()["results"] == {
        "list": "c.txt"
    }


@pytest.mark.parametrize("place", ["pod"], indirect=True)
def test_pods_neither_replace_each_others_files_nor_read_those_of_an_earlier_run(servers, namespace, place):
    def outputs():
        return [{"path": "*.txt", "url": f"s3://data/{secrets.token_hex(4)}/", "secretName": "s3"}]

    clash = place.job(namespace, script="echo $JOBFERRY_INDEX >a.txt", array={"count": 2}, outputs=outputs())
    over_http = place.job(
        namespace, command=["true"], array={"count": 2}, outputs=[{"path": "*", "url": "http://127.0.0.1:1/"}]
    )
    parts = place.job(namespace, "parts", script="touch a.txt b.txt", outputs=outputs())
    inputs, listing = [{"path": "in", "fromJob": "parts"}], [{"path": "list", "result": "list"}]
    assert parts.outcome() == ("Completed", 0)
    parts.patch({"script": "touch a.txt"})
    merge = place.job(namespace, script="ls in >list", inputs=inputs, outputs=listing)
    assert (merge.result()["results"], over_http.outcome()) == ({"list": "a.txt"}, ("Rejected", 255))
    assert (clash.outcome(), clash.status["tasks"]["progress"]) == (("StagingFailed", 255), "1/2")


def test_credentials_reach_no_command_line(namespace, slurm, site_settings):
    shim = f"{slurm.folder()}/curl"
    slurm.login.write(shim, f'#!/bin/sh\necho "$@" >>{shim}.calls\nPATH=${{PATH#*:}} exec curl "$@"\n')
    slurm.backend(namespace, setup=f"{site_settings['setup']}\nPATH={shim[:-5]}:$PATH")
    namespace.secret("web", {"username": "alice", "password": 'hun"ter\\2'})
    with web_server.serving() as web:
        web.files["x"] = b"1"
        job = slurm.job(
            namespace,
            command=["true"],
            inputs=[{"path": "x", "url": f"{web.url}/x?sig=abc", "secretName": "web"}],
        )
        assert job.outcome() == ("Completed", 0)
    assert web.requests == [("GET", "x", "Basic " + base64.b64encode(b'alice:hun"ter\\2').decode())]
    calls = slurm.login.read(f"{shim}.calls")
    assert ("-K" in calls, "hun" in calls, "abc" in calls) == (True, False, False)


def test_an_array_pulls_its_image_once_and_text_codes_and_signals_pass(
    namespace, slurm, site_settings, image
):
    shim, real = f"{slurm.folder()}/apptainer", site_settings["apptainer"]
    slurm.login.write(shim, f'#!/bin/sh\necho "$2" >>{shim}.calls\nexec apptainer "$@"\n')
    slurm.backend(
        namespace,
        setup=site_settings["setup"],
        apptainer=real | {"program": shim, "binds": ["/etc/passwd:/mnt/shown"]},
    )
    script = 'echo "$TEXT $1 $PATH"; [ -s /mnt/shown ] && [ ! -e /etc/apt ] && exit 3'
    env = [{"name": "TEXT", "value": '$(id),"x"'}, {"name": "PATH", "value": "/bin"}]
    array = slurm.job(namespace, image=image, script=script, args=["`id`"], env=env, array={"count": 3})
    assert array.outcome(240) == ("Error", 3)
    assert slurm.outputs(array) == ['$(id),"x" `id` /bin'] * 3
    assert slurm.login.read(f"{shim}.calls").split().count("pull") == 1

    script = "trap 'echo caught; exit 7' USR1; echo armed; sleep 600 & wait"
    job = slurm.job(namespace, image=image, script=script)
    status = job.until(lambda status: status["phase"] == "Running" and slurm.output(job), 240)
    slurm.login.sh(f"scancel --batch --signal=USR1 {status['nativeId']}")
    assert (job.outcome(), slurm.output(job)) == (("Error", 7), "armed\ncaught\n")

    missing = slurm.job(namespace, image="docker-archive:/no/such.tar", command=["true"])
    assert missing.outcome() == ("StagingFailed", 255)
    assert "cannot pull the image docker-archive:/no/such.tar" in missing.status["message"]


def test_a_huge_or_binary_log_gives_a_short_tail(namespace, slurm):
    slurm.backend(namespace)
    job = slurm.job(namespace, script="truncate -s 10G log; seq 10000 >&2; exit 1", stdout="log")
    tail = job.result()["logTail"]
    assert tail.startswith("jobferry: this stream is binary")
    assert (tail.endswith("9999\n10000\n"), len(tail)) == (True, 2048)


def test_tasks_share_a_cache_that_the_last_removes_and_the_next_sweeps(namespace, slurm):
    node = slurm.folder()
    slurm.backend(namespace, setup=f"export JOBFERRY_NODE_DIR={node} TMPDIR={node}")
    killed = slurm.job(
        namespace, script='touch "$JOBFERRY_SCRATCH/x" "$JOBFERRY_NODE_CACHE/x"; kill -KILL $PPID'
    )
    assert killed.outcome()[1] == 137
    assert slurm.login.sh(f"find {node} -name x").count("\n") == 2
    script = (
        'cd "$JOBFERRY_NODE_CACHE"; touch $JOBFERRY_INDEX; until [ -e 0 ] && [ -e 1 ]; do sleep 0.2; done'
    )
    assert slurm.job(namespace, script=script, array={"count": 2}).outcome() == ("Completed", 0)
    eventually(lambda: not slurm.login.sh(f"find {node} -mindepth 2; find {node} -name 'jobferry.*'"))
