"""Shell files are loaded without their comments, and filled in one pass."""

from jobferry.transport.shell_source import fill, load


def test_comments_are_not_sent_to_a_site():
    lines = load("jobferry.jobscript", "login/traces.sh").split("\n")
    assert all(line.strip() and not line.strip().startswith("#") for line in lines)
    assert '    [ $# = 1 ] || exec head -c 8192 "$@"' in lines


def test_a_value_that_looks_like_a_placeholder_stays():
    assert fill('@SETUP@ "$@" @MARK@ "$@"', setup=r"echo @MARK@ \1", mark=7) == r'echo @MARK@ \1 "$@" 7 "$@"'
