import asyncio
from shlex import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobferry.errors import BackendError, NotReadyReason
from jobferry.transport.base import LocalTransport
from jobferry.transport.shell import Reply, Shell, unframe

STEPS = {"one": "echo out; echo bad >&2; exit 3", "two": "printf two"}
REPLIES = {"one": Reply(3, "out\n", "bad"), "two": Reply(0, "two")}


class Tapped(LocalTransport):
    """Keeps the last reply, and can cut the end off the script."""

    def __init__(self, missing=0):
        self.missing, self.reply = missing, ""

    async def run(self, command, stdin):
        self.reply = (await super().run(command, stdin[: len(stdin) - self.missing])).decode()
        return self.reply.encode()


def run(steps, transport=None, setup="", **options):
    return asyncio.run(Shell(transport or LocalTransport(), setup).run(steps, **options))


def test_each_step_has_its_own_status_and_streams():
    assert run(STEPS) == REPLIES


def test_steps_after_a_failure_can_be_left_out():
    assert run(STEPS, keep_going=False) == {"one": REPLIES["one"]}


@pytest.mark.parametrize(
    "lines",
    [
        "echo Welcome; printf 'no newline' >&2",
        "cat; read answer; true",
        "set -euC",
        "trap 'echo Goodbye' EXIT",
        r"printf '\n%024d end 0\n\377' 0",
    ],
)
def test_what_a_profile_or_setup_does_is_never_an_answer(home, lines):
    assert run(STEPS, setup=lines, login=True) == REPLIES
    (home / ".profile").write_text(lines)
    assert run(STEPS, login=True) == REPLIES


@pytest.mark.parametrize(
    ("setup", "trouble"),
    [
        ("echo no module; false", NotReadyReason.SETUP_FAILED),
        ("echo no module; exit 0", NotReadyReason.SHELL_FAILED),
    ],
)
def test_a_failed_setup_runs_no_step_and_shows_its_words(home, setup, trouble):
    with pytest.raises(BackendError, match="no module") as raised:
        run({"step": "touch ~/ran"}, setup=setup, login=True)
    assert (raised.value.reason, (home / "ran").exists()) == (trouble, False)


def test_the_frames_of_an_earlier_reply_are_only_text():
    run(STEPS, earlier := Tapped())
    assert run({"forger": f"printf %s {quote(earlier.reply)}"}) == {"forger": Reply(0, earlier.reply)}


def test_a_reply_cut_off_at_any_length_is_an_error():
    run(STEPS, tap := Tapped())
    mark = tap.reply.split()[0]
    assert unframe(tap.reply, mark) == list(REPLIES.values())
    for length in range(len(tap.reply)):
        with pytest.raises(BackendError) as raised:
            unframe(tap.reply[:length], mark)
        assert raised.value.reason in (NotReadyReason.SHELL_FAILED, NotReadyReason.UNREACHABLE)


@pytest.mark.parametrize("missing", [2, 3, 20, 50, 60, 70])
def test_a_script_that_arrives_cut_off_does_not_run(home, missing):
    with pytest.raises(BackendError):
        run({"first": "touch ~/ran", "second": "true"}, Tapped(missing))
    assert not (home / "ran").exists()


@settings(max_examples=25)
@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\0")), min_size=1))
def test_any_text_makes_the_round_trip(texts):
    replies = run({str(number): f"printf %s {quote(text)}" for number, text in enumerate(texts)})
    assert [reply.out for reply in replies.values()] == texts
