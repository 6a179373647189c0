"""Decides which options become fields."""

import re
from collections.abc import Iterator, Sequence

from jobferry.api import units
from jobferry.conversion.resources import READERS, Reading
from jobferry.plan import native
from jobferry.plan.native import Option

_WORD = re.compile(r"[^-\s]\S{0,255}")
# A field's path is plain text, so one with a placeholder stays an option.
_PLAIN_PATH = re.compile(r"[^%$^\\]+")


def split(options: Sequence[Option], kind: str) -> tuple[dict[str, str | int], list[Option]]:
    """Divide options into the spec's fields, by their path under spec, and the options that are left."""
    found = [*_settings(options), *_streams(options, kind), *READERS[kind](options)]
    readings = [reading for reading in found if reading.fields]
    # An option may not contradict a field. Where two set one thing, the scheduler's own rule decides.
    while disputed := [reading for reading in readings if _is_disputed(reading, readings, options)]:
        readings = [reading for reading in readings if reading not in disputed]
    fields = {name: value for reading in readings for name, value in reading.fields.items()}
    return fields, _left(options, readings)


def _left(options: Sequence[Option], readings: Sequence[Reading]) -> list[Option]:
    """Return the options that no reading has turned into a field."""
    return [option for option in options if not any(option in reading.options for reading in readings)]


def _is_disputed(reading: Reading, readings: Sequence[Reading], options: Sequence[Option]) -> bool:
    """True if another reading, or an option that is left, sets one of this reading's fields."""
    taken = {name for other in readings if other != reading for name in other.fields}
    taken |= {name for option in _left(options, readings) for name in option.option_spec.fields}
    return not taken.isdisjoint(reading.fields)


def _settings(options: Sequence[Option]) -> Iterator[Reading]:
    """Read the options for the queue, the account, the time limit, the working folder and stdin."""
    for option in options:
        option_spec, value = option.option_spec, option.value
        # Grid Engine's wishes, and its queue for the first slot alone, are less than a field says.
        if option.words[0] in ("-soft", "-masterq"):
            continue
        if option_spec.fields in (("queue",), ("account",)) and _WORD.fullmatch(value):
            yield Reading([option], {option_spec.fields[0]: value})
        elif (
            option_spec.fields == ("timeLimit",)
            and option_spec.amount
            and (seconds := option_spec.amount(value))
        ):
            yield Reading([option], {"timeLimit": units.format_duration(seconds)})
        elif option_spec == native.FOLDER or (option_spec == native.STDIN and _PLAIN_PATH.fullmatch(value)):
            yield Reading([option], {option_spec.fields[0]: value})


def _streams(options: Sequence[Option], kind: str) -> Iterator[Reading]:
    """Read Slurm's options for stdout and stderr. They make one reading, since one may follow the other.

    The other schedulers take a folder there too, and some append to the file.
    """
    own = [one for one in options if one.option_spec in (native.STDOUT, native.STDERR)]
    paths = {option.option_spec.fields[0]: option.value for option in own}
    if "stdout" in paths:
        paths.setdefault("stderr", paths["stdout"])
    if kind == "slurm" and all(map(_PLAIN_PATH.fullmatch, paths.values())):
        yield Reading(own, dict(paths))
