import re
from pathlib import Path

import pytest

from jobferry.backends.registry import TYPES
from tests import feature_table

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_feature_table_is_what_the_backends_declare():
    assert feature_table.PAGE.read_text() == feature_table.page(), "run make docs"


@pytest.mark.parametrize("name", TYPES)
def test_each_type_has_a_page(name):
    assert f"[`{name}`](docs/backends/{name}.md)" in PAGES[0].read_text()


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
