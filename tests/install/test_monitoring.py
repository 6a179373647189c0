"""The alerts and the dashboard, against a real Prometheus that scrapes the operator."""

import json
import re
import shutil
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from jobferry.sandbox import commands, debian, ports
from jobferry.sandbox.part import Part
from tests.harness.cluster import manifest
from tests.harness.operator import fetch
from tests.harness.waiting import eventually
from tests.install.chart import CHART

pytestmark = pytest.mark.xdist_group("monitoring")
FILES = CHART / "monitoring"
RULES = yaml.safe_load((FILES / "alerts.yaml").read_text())["spec"]
GRAFANA = {"$backend": ".*", "$__rate_interval": "1m", "$__range": "1m"}


@pytest.fixture(scope="module")
def programs(servers):
    return debian.unpack("prometheus", ["prometheus"], servers.directory / "prometheus-programs")


class Prometheus(Part):
    def __init__(self, directory, programs, target):
        super().__init__(directory, "prometheus")
        self._programs, self._target = programs, target

    def query(self, expression):
        status, text = fetch(self._port, f"/api/v1/query?{urlencode({'query': expression})}")
        assert status in (200, 503), text
        return json.loads(text)["data"]["result"] if status == 200 else []

    def _start(self):
        scrape = {
            "job_name": "jobferry",
            "scrape_interval": "1s",
            "static_configs": [{"targets": [self._target]}],
        }
        (self.directory / "config").write_text(json.dumps({"scrape_configs": [scrape]}))
        self._port = self._reserve_port()
        options = (
            "--config.file=config",
            "--storage.tsdb.path=data",
            f"--web.listen-address=127.0.0.1:{self._port}",
        )
        argv = [self._programs.program("prometheus"), *options]
        self._start_daemon(
            "prometheus", argv, env=self._programs.env, ready=lambda: ports.listening(self._port)
        )


def test_the_alerts_pass_their_promtool_tests(programs, tmp_path):
    (tmp_path / "alerts.yaml").write_text(yaml.safe_dump(RULES))
    cases = shutil.copy(Path(__file__).with_name("alerts_test.yaml"), tmp_path)
    done = commands.run([programs.program("promtool"), "test", "rules", cases], programs.env)
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_query_is_valid_and_names_series_that_exist(servers, namespace, operator, slurm, programs):
    panels = json.loads((FILES / "jobferry.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    queries += [rule["expr"] for rule in RULES["groups"][0]["rules"]]
    slurm.backend(namespace, "measured")
    job = slurm.job(namespace, "private-name", backend="measured", script="exit 3")
    job.shows(reason="Error")

    with Prometheus(servers.directory, programs, f"127.0.0.1:{operator.port}") as prometheus:
        eventually(lambda: prometheus.query("jobferry_leader == 1"))
        for query in queries:
            query = re.sub(r"\$\w+", lambda name: GRAFANA[name[0]], query)
            prometheus.query(query)
            # No team's account exists here, so its series cannot lend its label.
            labels = {"account_namespace"} if "account)_ready" in query else set()
            patterns = [f"{{{one}}}" for one in re.findall(r'__name__=~"[^"]+"', query)]
            for name in [*re.findall(r"jobferry_\w+", query), *patterns]:
                series = prometheus.query(name)
                assert series, name
                labels |= {label for one in series for label in one["metric"]}
            grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", query)))
            # The ServiceMonitor adds the last two.
            assert {*grouped, *re.findall(r"(\w+)[=!][~=]?\"", query)} <= labels | {"namespace", "service"}
        for once in (
            'jobferry_jobs{backend="measured",phase="Failed",reason="Error"}',
            'jobferry_jobs_finished_total{backend="measured",reason="Error"}',
            'jobferry_job_queue_seconds_count{backend="measured"}',
            'jobferry_job_run_seconds_count{backend="measured"}',
            'jobferry_scheduler_calls_total{backend="measured",call="submit"}',
        ):
            assert prometheus.query(f"{once} == 1"), once

    text = operator.get("/metrics")[1]
    assert job.name not in text
    lint = commands.run([programs.program("promtool"), "check", "metrics"], programs.env, stdin=text)
    assert lint.returncode == 0, lint.stderr
    namespace.clear()
    eventually(lambda: f'backend_namespace="{namespace.name}"' not in operator.get("/metrics")[1])
    namespace.kubectl("delete", "namespace", namespace.name)
    eventually(lambda: namespace.name not in operator.get("/metrics")[1])


def test_kube_state_metrics_finds_each_path_or_keeps_quiet_about_it(namespace):
    """It is in no package source. By its source, a metric's missing path is logged at `errorLogV`."""

    def has(body, path):
        return not path or (path[0] in body and has(body[path[0]], path[1:]))

    (described,) = yaml.safe_load((FILES / "kube-state-metrics.yaml").read_text())["spec"]["resources"]
    namespace.backend({"type": "simulated", "simulated": {"queueTime": "1s", "runTime": "1s"}})
    job = namespace.job({"backend": "site", "command": ["true"]})
    job.result()
    text = json.dumps(manifest("BatchJob", "new", {"command": ["true"]}))
    new = json.loads(namespace.kubectl("create", "--dry-run=server", "-o", "json", "-f", "-", stdin=text))
    finished = job.get()
    for metric in described["metrics"]:
        (source,) = (value for key, value in metric["each"].items() if key != "type")
        path, labels = source.get("path", []), source.get("labelsFromPath", {})
        assert all(has(finished, path + more) for more in [[], *labels.values()]), metric
        assert has(new, path) or metric.get("errorLogV", 0) > 0, metric
