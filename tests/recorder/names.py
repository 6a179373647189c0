"""What the recorder and the tests of its recordings agree on."""

from tests.unit.builders import RECORDINGS

RELEASES = RECORDINGS / "releases"


def token(case):
    """A token that spells the case, such as jfheldaaaaaaaa."""
    return f"jf{case:a<12}"
