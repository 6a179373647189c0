"""Quantities and durations, as Kubernetes writes them, plus `d` for days."""

import math
import re
from decimal import Decimal

from kubernetes.utils.quantity import parse_quantity

MEBIBYTE = 2**20

_MILLISECONDS = {"d": 86_400_000, "h": 3_600_000, "m": 60_000, "s": 1000, "ms": 1}


def amount(quantity: str | float) -> Decimal:
    """Convert a quantity, such as 500m or 8Gi, to a number."""
    return Decimal(parse_quantity(str(quantity)))


def mebibytes(quantity: str | int) -> int:
    """Convert a quantity of bytes to MiB, rounded up."""
    return math.ceil(amount(quantity) / MEBIBYTE)


def seconds(duration: str) -> float:
    """Convert a valid duration, such as 1h30m, to seconds."""
    parts = re.findall(r"([0-9.]+)(ms|[dhms])", duration)
    return float(sum(Decimal(number) * _MILLISECONDS[unit] for number, unit in parts)) / 1000


def format_duration(total: float) -> str:
    """Write seconds as a duration such as 1h30m, rounded to a second."""
    remaining, text = max(0, round(total)), ""
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, remaining = divmod(remaining, size)
        if count:
            text += f"{count}{unit}"
    return text or "0s"


def format_mebibytes(count: int) -> str:
    """Write MiB as a quantity, in Gi if that is exact."""
    return f"{count // 1024}Gi" if count and count % 1024 == 0 else f"{count}Mi"
