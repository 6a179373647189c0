"""Functions on real Slurm. The site's Python has no packages, and the tests' modules are not there."""

import concurrent.futures
import os
import shutil
import sys
import sysconfig
import tempfile
from pathlib import Path

import pytest

from jobferry import Executor, JobFailed, JobferryError
from jobferry.client.executor import payload
from tests.harness.waiting import PATIENCE, eventually


@pytest.fixture(scope="module")
def python():
    """A copy of this Python without its packages, in a folder that the site's account can read."""
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o755)
        library = Path(sysconfig.get_path("stdlib"))
        left_out = shutil.ignore_patterns("*-packages", "test", "config-*", "*.opt-?.pyc")
        shutil.copytree(library, Path(home, "lib", library.name), ignore=left_out)
        for file in (sys.executable, *library.parent.glob("libpython3*.so.*")):
            shutil.copy(file, home)
        yield ["env", f"PYTHONHOME={home}", f"LD_LIBRARY_PATH={home}", f"{home}/{Path(sys.executable).name}"]


@pytest.fixture
def executor(site, client, python):
    with Executor(backend="site", python=python, client=client) as executor:
        yield executor
        executor.shutdown(cancel_futures=True)


def test_calls_return_or_raise_and_a_map_is_one_array(executor, client):
    class Absent(KeyError):
        def __init__(self, word, place):
            super().__init__(f"{word} from {place}")
            self.place = place

    def fail(word):
        raise Absent(word, "here")

    factor = 3
    large, failing = (
        executor.submit(lambda size: b"x" * size, size=17 * 2**20),
        executor.submit(fail, "absent"),
    )
    killed, unpicklable = executor.submit(os._exit, 7), executor.submit(lambda: (n for n in ()))
    assert list(executor.map(lambda a, b: factor * a + b, range(5), range(5), chunksize=2)) == [
        0,
        4,
        8,
        12,
        16,
    ]
    assert len(large.result()) == 17 * 2**20
    with pytest.raises(Absent, match="absent from here") as raised:
        failing.result()
    assert (raised.value.place, ", in fail" in str(raised.value.__cause__)) == ("here", True)
    assert (type(killed.exception()), killed.exception().reason, killed.exception().code) == (
        JobFailed,
        "Error",
        7,
    )
    assert "generator" in str(unpicklable.exception())
    executor.shutdown()
    assert [job.status.tasks.total for job in client.list() if job.spec.array] == [3]
    assert [one for one in client.folders("site") if "label" in one] == []


def test_cancel_ends_a_running_job(executor, client):
    future = executor.submit(lambda: __import__("time").sleep(600))
    eventually(lambda: client.get(future.job).status.phase == "Running")
    assert (future.cancel(), future.cancelled()) == (True, True)
    assert concurrent.futures.wait([future], PATIENCE).done == {future}
    assert client.wait(future.job).status.reason == "Cancelled"
    executor.shutdown()
    assert [one for one in client.folders("site") if "label" in one] == []


def test_ctrl_c_at_the_end_of_the_block_cancels(executor, client, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    future = executor.submit(lambda: __import__("time").sleep(600))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt), executor:
        patch.setattr(concurrent.futures, "wait", interrupted)
    assert client.wait(future.job).status.reason == "Cancelled"


def test_a_function_imports_from_the_uploaded_folder_as_that_was_at_submit(site, client, python, project):
    futures = []
    with Executor(backend="site", python=python, client=client, upload=project({"lab.py": ""})) as executor:
        for number in range(2):
            project({"lab.py": f"N = {number}"})
            futures.append(executor.submit(eval, "__import__('lab').N"))
    assert [future.result() for future in futures] == [0, 1]


def test_a_wrong_python_or_backend_is_said_in_one_line(site, client, python, monkeypatch):
    def error(**settings):
        with Executor(client=client, **{"backend": "site", **settings}) as executor:
            (line,) = str(found := executor.submit(abs, 1).exception()).splitlines()
        assert isinstance(found, JobferryError)
        return line

    assert "no executable file python9" in error(python="python9")
    assert "no backend named absent" in error(backend="absent")
    assert "needs a folder of its own" in error(
        native_args=[f"--chdir={site.login.sh('mktemp -d -p ~').strip()}"], python="true"
    )
    with pytest.raises(JobferryError, match=r"their own spec\.workingDir"):
        Executor(spec={"workingDir": "/tmp"})
    monkeypatch.setattr(payload, "ARGUMENTS", (payload.ARGUMENTS[0], "3.99"))
    assert "comes from Python 3.99, but" in error(python=python)


@pytest.mark.full
def test_a_map_can_be_packed(executor, namespace):
    assert [*executor.map(abs, range(-9, 0), pack={"slots": 3})] == [*range(9, 0, -1)]
    assert [status["array"]["packed"] for status in namespace.statuses()] == [True]
