import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.errors import Refusal
from jobferry.plan import native
from jobferry.plan.option_parser import OptionParser

TIME = native.sets("timeLimit")
QSUB = OptionParser(
    option_specs={"-N": native.JOB_NAME}, arity={"-h": 0, "-pe": 2}, lists={"-l": {"walltime": TIME}}
)
GETOPT = OptionParser(option_specs={"-N": native.JOB_NAME}, arity={"-h": 0}, attached=True)


@pytest.mark.parametrize(
    ("option_parser", "words", "expected"),
    [
        (QSUB, "-h -pe smp 4 -N -h", ["-h", "-pe smp 4", "-N -h"]),
        (QSUB, "-l a=1,,b='x,y'", ["-l a=1", "-l b='x,y'"]),
        (GETOPT, "-hNname -q long", ["-h", "-N name", "-q long"]),
    ],
)
def test_words_group_into_options(option_parser, words, expected):
    assert [" ".join(option.words) for option in option_parser.split(words.split())] == expected


def test_each_pair_of_a_list_has_its_own_meaning():
    options = QSUB.split(["-l", "arch=x, walltime=1:00"])
    assert [(option.option_spec, option.value) for option in options] == [(native.PLAIN, "x"), (TIME, "1:00")]


@pytest.mark.parametrize("words", ["other.sh", "-h other.sh", "--", "-N", "-pe smp"])
def test_a_word_that_could_pass_for_the_script_or_swallow_it_is_refused(words):
    with pytest.raises(Refusal):
        QSUB.split(words.split())


@given(st.sampled_from([QSUB, GETOPT]), st.lists(st.text("-hNlpe=,'x", max_size=5), max_size=6))
def test_options_read_the_same_when_they_are_written_out_again(option_parser, words):
    try:
        options = option_parser.split(words)
    except Refusal:
        return
    assert option_parser.split([word for option in options for word in option.words]) == options
