"""What differs between one LSF site and the next, and how to learn it."""

import math
import re
from dataclasses import dataclass

from jobferry.backends.scheduler.driver import unreadable

_VERSION = re.compile(
    r"^.*?(LSF|[a-z]*lava)\b.*? ([0-9]{1,4}(?:\.[0-9]{1,4}){1,4})\S*,? +[a-z]{3,9}\.? +\d+,? +\d{4}",
    re.IGNORECASE | re.MULTILINE,
)
# IBM's and Platform's own line, whatever follows the number.
_BRANDED = re.compile(
    r"^(?:IBM|Platform)\b.*?(LSF)\b[^\d\n]* ([0-9]{1,4}(?:\.[0-9]{1,4}){0,4})", re.MULTILINE
)
_UNIT = re.compile(r"""^\s*LSF_UNIT_FOR_LIMITS\s*=\s*["']?([KMGTPE])B?\b""", re.IGNORECASE | re.MULTILINE)
_PER_SLOT = re.compile(
    r"^\s*(RESOURCE_RESERVE_PER_(TASK|SLOT)|SLOT_RESOURCE_RESERVE)\s*=\s*Y", re.IGNORECASE | re.MULTILINE
)
_ARRAY_LIMIT = re.compile(r"^\s*MAX_JOB_ARRAY_SIZE\s*=\s*([0-9]{1,10})\s", re.MULTILINE)
_FIRST_MODERN = (10, 1, 0, 2)


@dataclass(frozen=True, kw_only=True)
class Flavour:
    """The product, release and settings of one LSF site."""

    product: str = ""
    """lsf, or the name of a relative. Empty where it is not known."""
    release: tuple[int, ...] = ()
    unit: str | None = None
    """LSF_UNIT_FOR_LIMITS, such as MB."""
    reserves_per_slot: bool = False
    array_limit: int | None = None

    @classmethod
    def read(cls, *, lsid: str, conf: str, bparams: str) -> "Flavour":
        version, units = _VERSION.search(lsid) or _BRANDED.search(lsid), _UNIT.findall(conf)
        array_limit = _ARRAY_LIMIT.search(bparams)
        if not (version or "My cluster name is" in lsid):
            raise unreadable("lsid", lsid)
        return cls(
            product=version[1].lower() if version else "",
            release=tuple(map(int, version[2].split("."))) if version else (),
            unit=f"{units[-1].upper()}B" if units else None,
            reserves_per_slot=bool(_PER_SLOT.search(bparams)),
            array_limit=max(1, int(array_limit[1])) if array_limit else None,
        )

    @property
    def version(self) -> str | None:
        number = ".".join(map(str, self.release))
        return (number if self.product == "lsf" else f"{self.product} {number}") if number else None

    @property
    def commercial(self) -> bool:
        """True if it has TERM_ reasons, -cwd, -rn and several -R, which Platform Lava's relatives lack."""
        return self.product == "lsf" and self.release >= (7,)

    @property
    def modern(self) -> bool:
        """True if it has -json, -gpu and units after numbers.

        volclava's -json lacks exit codes and reasons.
        """
        return self.commercial and self.release >= _FIRST_MODERN

    def limit(self, mebibytes: int) -> str:
        """Format a size for -M, which takes whole numbers."""
        amount = _in_unit(mebibytes, self.unit or ("MB" if self.product == "volclava" else "KB"))
        return f"{mebibytes}MB" if self._names_unit(amount) else str(math.ceil(amount))

    def reservation(self, mebibytes: int) -> str:
        """Format a size for rusage[], which takes fractions."""
        amount = _in_unit(mebibytes, self.unit or "MB")
        return f"{mebibytes}MB" if self._names_unit(amount) else decimal(amount)

    def _names_unit(self, amount: float) -> bool:
        # Sites' submission filters may expect a bare number, so that is given wherever it is exact.
        return self.modern and not (self.unit and amount.is_integer())


def decimal(amount: float) -> str:
    return f"{amount:.6f}".rstrip("0").rstrip(".")


def _in_unit(mebibytes: int, unit: str) -> float:
    return mebibytes * 1024 / (1 << 10 * "KMGTPE".index(unit[0]))
