"""Airflow and Snakemake, as PyPI has them, run their work on a virtual node."""

import contextlib
import hashlib
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from jobferry.sandbox import cache
from tests.servers.s3 import BUCKET
from tests.virtual_nodes.policy import send_namespace

pytestmark = [pytest.mark.full, pytest.mark.xdist_group("engines")]
PINS = Path(__file__).with_name("engines.txt")

DAG = """
import os
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG
from kubernetes.client import V1Pod, V1PodSpec

def task(name, script):
    return KubernetesPodOperator(
        task_id=name,
        namespace=os.environ["NAMESPACE"],
        config_file=os.environ["KUBECONFIG"],
        in_cluster=False,
        image=os.environ["IMAGE"],
        cmds=["sh", "-c", script],
        full_pod_spec=V1Pod(spec=V1PodSpec(containers=[], runtime_class_name=os.environ["CLASS"])),
        startup_timeout_seconds=86400,
    )

with DAG("on_slurm") as dag:
    good = task("good", "echo first-$((1 + 1)); sleep 3; echo second-$((1 + 1)) >&2")
    good >> task("bad", "echo why-$((1 + 1)); exit 7")
"""

SNAKEFILE = """
rule total:
    input: expand("part-{n}.txt", n=[1, 2])
    output: "total.txt"
    shell: "cat {input} >{output}"

rule part:
    output: "part-{n}.txt"
    shell: "echo {wildcards.n} in $APPTAINER_COMMAND >{output}"
"""


def run(argv, env, folder):
    own = {"PATH": os.defpath, "HOME": str(folder), "AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run(
        argv, env=own | env, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    print(done.stdout)
    return done


@pytest.fixture(scope="module")
def engines():
    """Their environment, which is kept in the cache."""
    folder = cache.root() / f"engines-{hashlib.sha256(PINS.read_bytes()).hexdigest()[:12]}"
    if not (folder / "wheels").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        pip = [folder / "bin/pip", "--quiet", "--disable-pip-version-check"]
        subprocess.run([*pip, "install", "-r", PINS], check=True)
        plugin = next(line for line in PINS.read_text().split() if "storage" in line)
        subprocess.run([*pip, "download", "--no-deps", "--dest", folder / "wheels", plugin], check=True)
    return folder


def test_airflow_runs_a_task_and_shows_its_log_and_its_failure(engines, node, namespace, cluster, tmp_path):
    (tmp_path / "dags").mkdir()
    (tmp_path / "dags/on_slurm.py").write_text(DAG)
    env = {
        "AIRFLOW_HOME": str(tmp_path),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
        "KUBECONFIG": str(cluster.control_plane.kubeconfig),
        "NAMESPACE": namespace.name,
        "IMAGE": node.image,
        "CLASS": node.name,
    }
    assert run([engines / "bin/airflow", "db", "migrate"], env, tmp_path).returncode == 0

    done = run([engines / "bin/airflow", "dags", "test", "on_slurm"], env, tmp_path)

    assert [f"[base] {text}-2" in done.stdout for text in ("first", "second", "why")] == [True] * 3
    assert (done.returncode, "'exit_code': 7" in done.stdout) == (1, True)
    states = "select task_id, state from task_instance order by 1"
    with contextlib.closing(sqlite3.connect(tmp_path / "airflow.db")) as database:
        assert database.execute(states).fetchall() == [("bad", "failed"), ("good", "success")]


def test_snakemake_runs_a_workflow_through_an_object_store(
    engines, servers, node, node_site, namespace, cluster, tmp_path
):
    # No registry here has Snakemake's image, so BusyBox gets this machine's Python and the environment.
    binds = [one for one in ("/usr", "/lib", "/lib64") if Path(one).exists()]
    # The site's user may not read these where they are.
    for folder in (one for one in (engines, Path(sys.base_prefix)) if not one.is_relative_to("/usr")):
        copy = servers.directory / f"bound-{len(binds)}"
        shutil.copytree(folder, copy, symlinks=True, copy_function=cache.link_or_copy)
        binds.append(f"{copy}:{folder}")
    node.backend.patch({"apptainer": {"binds": binds}})
    # Each pod installs the storage plugin as it starts, and there is no PyPI either.
    variables = [
        f"PATH={engines}/bin:/usr/bin:/bin",
        "PIP_NO_INDEX=1",
        "PIP_NO_DEPS=1",
        f"PIP_FIND_LINKS={engines}/wheels",
    ]
    # BusyBox has no /etc/passwd, to which Apptainer would add the user.
    image = node_site.registry.push(
        "snakemake:9", config={"Env": [*variables, "AWS_EC2_METADATA_DISABLED=true", "USER=snakemake"]}
    )
    send_namespace(node)
    (tmp_path / "Snakefile").write_text(SNAKEFILE)
    keys = servers.s3().secret()
    env = {
        "KUBECONFIG": str(cluster.control_plane.kubeconfig),
        "SNAKEMAKE_STORAGE_S3_ACCESS_KEY": keys["AWS_ACCESS_KEY_ID"],
        "SNAKEMAKE_STORAGE_S3_SECRET_KEY": keys["AWS_SECRET_ACCESS_KEY"],
    }
    options = {
        "executor": "kubernetes",
        "kubernetes-namespace": namespace.name,
        "container-image": image,
        "default-storage-provider": "s3",
        "default-storage-prefix": f"s3://{BUCKET}/{namespace.name}",
        "storage-s3-endpoint-url": keys["AWS_ENDPOINT_URL"],
        "default-resources": "mem_mb=500",
        "jobs": 2,
    }

    done = run(
        [engines / "bin/snakemake", *(f"--{name}={value}" for name, value in options.items())], env, tmp_path
    )

    assert done.returncode == 0, [log.read_text() for log in tmp_path.glob(".snakemake/**/kubernetes-logs/*")]
    assert servers.s3().get(f"{namespace.name}/total.txt") == b"1 in exec\n2 in exec\n"
