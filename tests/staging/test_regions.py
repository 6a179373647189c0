"""S3 buckets in another region than the one that the Secret names."""

import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from jobferry.controller.job.sources import STORE_KEYS
from jobferry.jobscript import transfers

pytestmark = pytest.mark.xdist_group("staging")
KEYS = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "key"}


class Store(BaseHTTPRequestHandler):
    """Redirects each request that is not signed for the region of its bucket."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        signed = re.search(r"Credential=id/\d+/([^/]+)/", self.headers["Authorization"])[1]
        region = self.server.regions[self.path.split("/")[1]]
        self.server.requests.append((signed, body))
        self.send_response(200 if signed == region and not self.server.stubborn else self.server.status)
        self.send_header("x-amz-bucket-region", region)
        self.send_header("Location", f"{self.server.elsewhere}{self.path}")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"ok" if signed == region else b"no")

    do_PUT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def store(web):
    with ThreadingHTTPServer(("127.0.0.1", 0), Store) as server:
        server.regions, server.requests = {"far": "eu-north-1", "near": "us-east-1"}, []
        server.status, server.stubborn, server.elsewhere = 301, False, web.url
        server.secret = KEYS | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
    assert web.requests == []


def fetch(stage, secret, *buckets):
    inputs = [{"path": f"{place}", "url": f"s3://{bucket}/x"} for place, bucket in enumerate(buckets)]
    return stage(inputs=inputs, secret=secret).error


def signed_for(store):
    return [region for region, _ in store.requests]


@pytest.mark.parametrize("status", [301, 307, 400])
def test_the_region_that_the_store_names_is_used_for_that_bucket_alone(stage, store, work, status):
    store.status = status
    assert fetch(stage, store.secret, "far", "far", "near") is None
    assert signed_for(store) == ["us-east-1", "eu-north-1", "eu-north-1", "us-east-1"]
    assert [path.read_text() for path in work.iterdir()] == ["ok"] * 3


def test_an_upload_is_sent_again_whole(stage, store, work):
    (work / "a").write_text("result")
    assert stage(outputs=[{"path": "a", "url": "s3://far/a"}], secret=store.secret).error is None
    assert store.requests[-1] == ("eu-north-1", b"result")


@pytest.mark.parametrize(
    "regions", [{"AWS_DEFAULT_REGION": "eu-north-1"}, {"AWS_DEFAULT_REGION": "x", "AWS_REGION": "eu-north-1"}]
)
def test_the_default_region_counts_where_there_is_no_other(stage, store, regions):
    assert regions.keys() <= STORE_KEYS
    assert fetch(stage, store.secret | regions, "far") is None
    assert signed_for(store) == ["eu-north-1"]


def test_a_redirect_that_does_not_help_names_the_region(stage, store):
    store.stubborn = True
    assert "HTTP 301 (the bucket is in the region eu-north-1)" in fetch(stage, store.secret, "far")
    assert len(store.requests) == 2


@pytest.mark.parametrize(
    ("named", "hosts"),
    [("eu-north-1", ["us-east-1", "eu-north-1"]), ("a.invalid/", ["us-east-1"]), ("a@b", ["us-east-1"])],
)
def test_without_an_endpoint_only_a_regions_name_changes_the_host(tmp_path, named, hosts):
    """A function stands in for curl, so nothing is sent."""
    script = f"""{transfers.LIBRARY}
    jf_tmp=. jf_pauses=''
    curl() {{ grep ^url options >>urls; echo 'x-amz-bucket-region: {named}' >headers; : >body; printf 301; }}
    jf_s3_get s3://far/x"""
    assert (
        subprocess.run(["/bin/sh", "-c", script], cwd=tmp_path, env={"PATH": "/usr/bin:/bin"}).returncode == 1
    )
    urls = [f'url = "https://s3.{region}.amazonaws.com/far/x"' for region in hosts]
    assert (tmp_path / "urls").read_text().splitlines() == urls
