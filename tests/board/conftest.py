import pytest

from tests.harness.board import VIEWER_RULES
from tests.harness.cli import Cli
from tests.harness.waiting import PATIENCE
from tests.servers.chromium import chromium


@pytest.fixture
def viewer(namespace, tmp_path):
    """As a user who may only read, and only in the test's namespace."""
    return Cli.of_account(namespace, tmp_path, rules=VIEWER_RULES)


# Playwright keeps an event loop running in this thread, so Slurm starts first, and later modules get it back.
@pytest.fixture(scope="module")
def browser(slurm, tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("browser")) as started:
        yield started


@pytest.fixture
def page(browser):
    """Fails a test in which the page throws, breaks its content policy, or asks another host for anything."""
    page, faults = browser.new_page(viewport={"width": 1500, "height": 800}), []
    page.set_default_timeout(PATIENCE * 1000)
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or faults.append(sent.url))
    yield page
    page.close()
    assert faults == []
