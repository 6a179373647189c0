"""What a host's Secret holds, checked as far as that can be done without a login."""

import base64
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import asyncssh
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization

from jobferry.api.ssh import USER_FIELD
from jobferry.errors import BackendError, NotReadyReason

Secret = Mapping[str, bytes]

KEY_FIELD = "ssh-privatekey"
# ssh-keygen uses 16 or 24. The format allows a number that would keep a thread busy for hours.
_MOST_ROUNDS = 1000


@dataclass(frozen=True)
class Credentials:
    """The key, certificate and password for one SSH host."""

    secret_name: str
    key: asyncssh.SSHKeyPair | None = field(repr=False)
    password: str | None = field(repr=False)
    validity: tuple[int, int] | None
    """Of the key's certificate, if it has one."""

    @classmethod
    def of(cls, name: str, secret: Secret) -> "Credentials":
        """Read and check a Secret. It takes a while to unlock a key, so call this in a thread."""
        is_for_a_person = not name or secret.keys() == {USER_FIELD}
        if not (secret.get(KEY_FIELD) or secret.get("password") or is_for_a_person):
            message = f"There is no Secret {name} with a key {KEY_FIELD} or password"
            raise BackendError(NotReadyReason.MISSING_REFERENCE, message)
        key = _key(name, secret) if secret.get(KEY_FIELD) else None
        pair, validity = asyncssh.load_keypairs([key])[0] if key else None, None
        if certificate := secret.get("certificate", b"").strip():
            validity = _certify(name, pair, certificate)
        try:
            password = _line(secret, "password").decode()
        except UnicodeError:
            raise _invalid("password", name, "is not UTF-8") from None
        return cls(name, pair, password or None, validity)

    @property
    def is_empty(self) -> bool:
        return not (self.key or self.password)

    def check_dates(self) -> None:
        """Raise `BackendError` if the certificate has expired, or is not valid yet."""
        if self.validity is None:
            return
        start, end = self.validity
        if time.time() >= end:
            message = f"The certificate in Secret {self.secret_name} expired at {_shown(end)}"
            raise BackendError(NotReadyReason.CERTIFICATE_EXPIRED, message)
        if time.time() < start:
            raise _invalid("certificate", self.secret_name, f"is not valid before {_shown(start)}")


def _line(secret: Secret, name: str) -> bytes:
    """Read a key without its line end, which `kubectl create secret --from-file` keeps."""
    return secret.get(name, b"").rstrip(b"\r\n")


def _key(name: str, secret: Secret) -> asyncssh.SSHKey:
    """Unlock the Secret's private key. Raises `BackendError`."""
    passphrase = _line(secret, "passphrase") or None
    try:
        if _rounds(secret[KEY_FIELD]) > _MOST_ROUNDS:
            raise _invalid(KEY_FIELD, name, f"is locked with more than {_MOST_ROUNDS} rounds (ssh-keygen -a)")
        return asyncssh.import_private_key(secret[KEY_FIELD], passphrase)
    except ValueError as error:
        if passphrase:
            raise _invalid(KEY_FIELD, name, f"is no private key that its passphrase opens: {error}") from None
        if "passphrase" in str(error).lower():
            raise _invalid(KEY_FIELD, name, "is locked, and the Secret has no key passphrase") from None
        raise _invalid(KEY_FIELD, name, f"is not a private key: {error}") from None


def _rounds(key: bytes) -> int:
    """Read how many rounds of bcrypt lock a key in OpenSSH's format.

    Its header has the salt's length, the salt, and then this number.
    """
    if not (body := re.search(rb"BEGIN OPENSSH PRIVATE KEY-----(.*?)-----END", key, re.DOTALL)):
        return 0
    options = base64.b64decode(body[1]).partition(b"\0\0\0\6bcrypt")[2][4:]
    return int.from_bytes(options[4 + int.from_bytes(options[:4]) :][:4])


def _certify(name: str, key: asyncssh.SSHKeyPair | None, text: bytes) -> tuple[int, int]:
    """Attach a user certificate to its key, and return the start and the end of its validity."""
    try:
        certificate = asyncssh.import_certificate(text)
        # asyncssh keeps the dates to itself.
        fields = serialization.load_ssh_public_identity(text)
    except (ValueError, UnsupportedAlgorithm):
        fields = None
    if not (
        isinstance(fields, serialization.SSHCertificate)
        and fields.type is serialization.SSHCertificateType.USER
    ):
        raise _invalid("certificate", name, "is not an OpenSSH user certificate, such as id_ed25519-cert.pub")
    if key is None or key.key_public_data != certificate.key.public_data:
        raise _invalid("certificate", name, f"was not issued for its {KEY_FIELD}")
    key.set_certificate(certificate)
    return fields.valid_after, fields.valid_before


def _shown(seconds: int) -> str:
    return f"{datetime.fromtimestamp(min(seconds, 2**37), UTC):%Y-%m-%dT%H:%M:%SZ}"


def _invalid(key: str, name: str, fault: str) -> BackendError:
    return BackendError(NotReadyReason.INVALID_CREDENTIALS, f"{key} in Secret {name} {fault}")
