"""Reads ClassAds in their XML form. Unlike the JSON form, it shows an empty queue as a whole answer."""

import html
import re
from collections.abc import Mapping

Ad = Mapping[str, str]
"""The attributes that have a plain value, by their names in lower case. A truth value is t or f."""

_ATTRIBUTE = r'<a n="(\w+)">(?:<([sire])>([^<]*)</\2>|<b v="([tf])"/>|<(?:un|er)/>)</a>'
_AD = re.compile(rf"<c>(?:\s*{_ATTRIBUTE})*\s*</c>")


def is_whole(output: str) -> bool:
    return "</classads>" in output.partition("<classads>")[2]


def read(output: str) -> tuple[list[Ad], list[str]]:
    """Parse the whole ads, and return them with the rest of the text, which is cut where an ad begins."""
    return [_values(ad[0]) for ad in _AD.finditer(output)], _AD.sub("", output).split("<c>")


def number(ad: Ad, name: str) -> int | None:
    return int(ad[name]) if re.fullmatch("[0-9]{1,10}", ad.get(name, "")) else None


def _values(text: str) -> Ad:
    return {
        name.lower(): truth or html.unescape(value)
        for name, kind, value, truth in re.findall(_ATTRIBUTE, text)
        if truth or kind in ("s", "i", "r")
    }
