import re
from pathlib import Path

import pytest

from jobferry import remedies
from jobferry.api.backend import ClusterBackendSpec
from jobferry.api.job import JobSpec
from jobferry.api.status import JobStatus, Reason
from jobferry.backends.registry import TYPES
from tests import cli_options, feature_table, troubleshooting

ROOT = Path(__file__).parent.parent.parent
PAGES = [page for glob in ("*.md", "docs/**/*.md", "tests/**/*.md") for page in sorted(ROOT.glob(glob))]


def test_the_feature_table_is_what_the_backends_declare():
    assert feature_table.PAGE.read_text() == feature_table.page(), "run make generated"


def test_each_reason_to_wait_or_fail_has_a_remedy_and_the_page_has_the_same():
    assert [reason for reason in Reason if not remedies.remedy(reason)] == ["Running", "Completed"]
    assert troubleshooting.PAGE.read_text() == troubleshooting.page(), "run make generated"


def test_the_page_of_options_is_what_the_commands_declare():
    assert cli_options.PAGE.read_text() == cli_options.page(), "run make generated"


@pytest.mark.parametrize(
    ("model", "page"), [(JobSpec, "batchjob.md"), (ClusterBackendSpec, "batchbackend.md")]
)
def test_each_field_of_a_spec_has_a_heading(model, page):
    headings = re.findall(r"^### (.*)", (ROOT / "docs/reference" / page).read_text(), re.MULTILINE)
    # The settings of one type are on that type's page.
    described = {*re.findall(r"\w+", " ".join(headings)), *(TYPES if model is ClusterBackendSpec else ())}
    assert {field.alias for field in model.model_fields.values()} - described == set(), (
        f"give it a heading in {page}"
    )


def test_each_field_of_a_jobs_status_is_listed_as_public_or_as_the_operators_own():
    cells = re.findall(r"^\| (.*?) \|", (ROOT / "docs/reference/status.md").read_text(), re.MULTILINE)
    listed = set(re.findall(r"`(\w+)`", " ".join(cells)))
    assert {field.alias for field in JobStatus.model_fields.values()} - listed == set()


@pytest.mark.parametrize("name", TYPES)
def test_each_type_has_a_page(name):
    assert f"[`{name}`](docs/reference/backends/{name}.md)" in (ROOT / "README.md").read_text()


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_pages_that_the_source_names_exist():
    named = {
        (name, str(path.relative_to(ROOT)))
        for folder in ("operator", "manifests", "benchmarks", "tests")
        for path in (ROOT / folder).rglob("*")
        if path.suffix in (".py", ".sh", ".yaml")
        for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.(?:md|png)", path.read_text(errors="replace"))
    }
    assert named
    assert [(name, source) for name, source in named if not (ROOT / name).exists()] == []


def test_the_index_lists_every_page():
    index = (ROOT / "docs/README.md").read_text()
    pages = [*ROOT.glob("docs/*/*.md"), *ROOT.glob("docs/*/*/README.md")]
    assert [page.name for page in pages if f"]({page.relative_to(ROOT / 'docs')})" not in index] == []


@pytest.mark.parametrize(
    "page", ["CONTRIBUTING.md", "docs/internals/tour.md", "docs/internals/architecture.md"]
)
def test_the_source_files_that_the_pages_for_developers_name_exist(page):
    named = set(re.findall(r"`(\w[\w/]*/\w+\.(?:py|sh))`", (ROOT / page).read_text()))
    missing = [
        path for path in named if not any((top / path).exists() for top in (ROOT, ROOT / "operator/jobferry"))
    ]
    assert (bool(named), missing) == (True, [])
