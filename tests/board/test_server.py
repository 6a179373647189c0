"""Whom the board answers, what it sends, and how it watches."""

import asyncio
import contextlib
import http.client
import json
from urllib.parse import urlsplit

import psutil

from jobferry.api import indexes
from jobferry.api.job import BatchJob
from jobferry.board.details import details
from jobferry.board.feed import Feed
from jobferry.board.summaries import job_row
from jobferry.board.watching import Watch
from jobferry.kube.client import JOBS, Api
from tests.harness.board import VIEWER_RULES, board
from tests.harness.cli import Cli

WAITING = {"backend": "absent", "command": ["true"]}


@contextlib.contextmanager
def request(url, method="GET", **headers):
    parts = urlsplit(url)
    with contextlib.closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(method, parts.path, headers=headers)
        yield connection.getresponse()


def status(url, method="GET", **headers):
    with request(url, method, **headers) as response:
        return response.status


def test_it_answers_only_its_own_page_and_sends_no_secret(viewer, namespace):
    spec = {
        "backend": "site",
        "script": "echo hush",
        "args": ["hush"],
        "env": [{"name": "A", "value": "hush"}],
        "inputs": [{"path": "a", "url": "https://localhost/a?hush"}],
        "suspend": True,
    }
    namespace.backend({"type": "pod", "defaults": {"env": [{"name": "B", "value": "hush"}]}})
    namespace.job(spec, "private", annotations={"note": "hush"}).shows(phase="Suspended")
    with board(viewer) as served:
        url, port = served.url, urlsplit(served.url).port
        sockets = psutil.Process(served.pid).net_connections()
        assert [one.laddr for one in sockets if one.status == "LISTEN"] == [("127.0.0.1", port)]
        job = f"jobs/{namespace.name}/private"
        for path in ("", "main.js", "events", job):
            assert status(url + path) == status(url + path, Host="localhost:9") == 200
            assert status(url + path, Host=f"localhost.example.org:{port}") == 403
            assert status(url + path, "POST") == 405
            for token in ("", f"{'0' * 32}/", "%C3%A9/"):
                assert status(f"http://127.0.0.1:{port}/{token}{path}") == 403
        assert status(url.removesuffix("/")) == 302
        assert status(f"{url}..%2Fserver.py") == status(f"{url}jobs/default/private") == 404

        with request(url + job) as response:
            assert "default-src 'none'" in response.headers["Content-Security-Policy"]
            sent = response.read().decode()
        assert json.loads(sent)["program"] == "a script"
        with request(f"{url}events") as response:
            while not (f"{namespace.name}/site" in sent and f"{namespace.name}/private" in sent):
                sent += response.readline().decode()
        assert "hush" not in sent
        assert f"port {port}" in viewer.refusal("board", "--port", port)


def test_missing_rights_get_one_line(viewer, namespace, tmp_path):
    assert "Leave out -A" in viewer.refusal("board", "-A")
    assert 'namespace "default"' in viewer.refusal("board", "--context", "away")
    lister = Cli.of_account(namespace, tmp_path, "lister", [{**VIEWER_RULES[0], "verbs": ["get", "list"]}])
    assert "cannot watch" in lister.refusal("board")


def test_a_watch_that_is_too_old_lists_again(viewer, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(viewer.kubeconfig))
    monkeypatch.setattr("jobferry.kube.client._PAGE_SIZE", 1)
    missed, _ = namespace.job(WAITING, "missed"), namespace.job(WAITING, "kept")

    class Behind(Api):
        """Its first watch starts from a version that the API server has long dropped."""

        behind = True

        def stream(self, path, query):
            if "watch" in query and self.behind:
                self.behind, query = False, query | {"resourceVersion": "1"}
                missed.delete()
                missed.gone()
                namespace.job(WAITING, "new")
            return super().stream(path, query)

    async def follow():
        api, feed, jobs, states = await Behind.connect(), Feed(), {}, set()
        task = asyncio.create_task(Watch(api, feed, JOBS, namespace.name, job_row).run())
        async with contextlib.aclosing(feed.messages()) as messages:
            async for message in messages:
                jobs |= {key.split("/")[1]: row for key, row in message.get("batchjobs", {}).items()}
                states |= {watch["state"] for watch in message.get("watches", {}).values()}
                if jobs.get("missed", "unheard of") is None:
                    break
        task.cancel()
        await api.close()
        return {name for name, row in jobs.items() if row}, states

    assert asyncio.run(follow()) == ({"kept", "new"}, {"loading", "live"})


def test_a_watch_that_falls_silent_is_stale(viewer, namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(viewer.kubeconfig))
    monkeypatch.setattr("jobferry.board.watching._WATCH_SECONDS", 1)
    monkeypatch.setattr("jobferry.kube.watching._GRACE", 0)

    class Silent(Api):
        def stream(self, path, query):
            return super().stream(path, query | {"timeoutSeconds": "3600"})

    async def first_trouble():
        api, feed = await Silent.connect(), Feed()
        task = asyncio.create_task(Watch(api, feed, JOBS, namespace.name, job_row).run())
        async with contextlib.aclosing(feed.messages()) as messages:
            async for message in messages:
                if (watch := message.get("watches", {}).get("batchjobs")) and watch["message"]:
                    break
        task.cancel()
        await api.close()
        return watch["state"], watch["message"]

    assert asyncio.run(first_trouble()) == ("stale", "The API server has fallen silent")


def test_a_cell_of_a_large_array_shows_its_most_notable_task():
    batch = {"token": "t", "indexes": "1400-1599", "live": "0-199", "accepted": "0-199", "started": "0-9"}
    array = {
        "total": 100_000,
        "placement": {"kind": "BatchBackend", "name": "site", "site": "slurm"},
        "remaining": indexes.pack(indexes.of([700]) | indexes.below(100_000) & ~indexes.below(1400)),
        "cursor": 1600,
        "batches": [{**batch, "submitTime": "2026-01-01T00:00:00Z"}],
    }
    job = BatchJob.model_validate({"metadata": {"name": "a"}, "spec": WAITING, "status": {"array": array}})
    assert details(job)["cells"] == {
        "size": 500,
        "states": ["Succeeded", "Failed", "Running", "Queued", *["Pending"] * 196],
    }
