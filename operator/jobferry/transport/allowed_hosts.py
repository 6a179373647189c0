"""The hosts that `--allowed-hosts` leaves to namespaced backends."""

import asyncio
import re
import socket
from dataclasses import dataclass
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

from jobferry.errors import BackendError, NotReadyReason

# The last label is not a number, so that a mistyped range does not pass for a name.
_NAME = re.compile(r"\*|([a-z0-9_*-]+\.)*(?![0-9*]+$)[a-z0-9_*-]+")


@dataclass(frozen=True)
class AllowedHosts:
    """A list of names and address ranges.

    A name must pass each of the two limits that is given, and an address must be in the ranges.
    """

    names: tuple[str, ...]
    ranges: tuple[IPv4Network | IPv6Network, ...]

    @classmethod
    def parse(cls, text: str) -> "AllowedHosts":
        """Parse the flag's value, or raise `ValueError`. A list without entries allows nothing."""
        names, ranges = [], []
        for entry in text.replace(",", " ").split():
            try:
                ranges.append(ip_network(entry))
            except ValueError:
                if not _NAME.fullmatch(_plain(entry)):
                    raise ValueError(
                        f"{entry} is no name, wildcard or range, such as login.example.org, *.example.org"
                        " or 192.0.2.0/24"
                    ) from None
                names.append(_plain(entry))
        return cls(tuple(names), tuple(ranges))

    async def ways_to(self, host: str) -> list[str]:
        """Check a host, and return what to connect to.

        Under ranges that is the checked addresses, since those of a name can change.
        """
        if self.ranges and (address := _address(host)):
            if not self._covers(address):
                raise _refusal(f"{host} is outside the ranges of")
            return [str(address)]
        listed = any(fnmatchcase(_plain(host), name) for name in self.names)
        if not listed and (self.names or not self.ranges):
            raise _refusal(f"{host} matches no name in")
        if not self.ranges:
            return [host]
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            message = f"Cannot resolve {host} to check it against the operator's --allowed-hosts: {error}"
            raise BackendError(NotReadyReason.UNREACHABLE, message) from error
        addresses = (_address(str(entry[4][0])) for entry in found)
        if ways := [str(address) for address in addresses if address and self._covers(address)]:
            return ways
        raise _refusal(f"{host} has no address in the ranges of")

    def _covers(self, address: IPv4Address | IPv6Address) -> bool:
        return any(address in network for network in self.ranges)


def _plain(name: str) -> str:
    return name.lower().removesuffix(".")


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address


def _refusal(start: str) -> BackendError:
    return BackendError(NotReadyReason.HOST_NOT_ALLOWED, f"{start} the operator's --allowed-hosts")
