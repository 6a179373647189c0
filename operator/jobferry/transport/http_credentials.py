"""What a Secret gives an HTTP client: a token, a certificate, or both."""

import base64
import contextlib
import json
import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509

from jobferry.errors import BackendError, NotReadyReason

_TOKEN, _CERTIFICATE, _KEY = "token", "tls.crt", "tls.key"


@dataclass(frozen=True)
class Credentials:
    """The access token and the TLS settings for one service."""

    secret_name: str
    tls: ssl.SSLContext
    token: str = field(repr=False)
    token_ends: datetime | None
    certificate_ends: datetime | None

    @classmethod
    def of(cls, name: str, secret: Mapping[str, bytes] | None, ca_bundle: str) -> "Credentials":
        """Read and check a Secret. Raises `BackendError`."""
        if secret is None:
            raise BackendError(NotReadyReason.MISSING_REFERENCE, f"There is no Secret {name}")
        if not secret.keys() & {_TOKEN, _CERTIFICATE}:
            raise _invalid(name, f"has neither the key {_TOKEN} nor {_CERTIFICATE}")
        try:
            tls = ssl.create_default_context(cadata=_pem_blocks(ca_bundle) if ca_bundle else None)
        except (ssl.SSLError, ValueError):
            raise BackendError(NotReadyReason.INVALID, "caBundle holds no certificate in PEM") from None
        # As `scontrol token` prints it.
        token = secret.get(_TOKEN, b"").decode("utf-8-sig", "replace").strip().removeprefix("SLURM_JWT=")
        if _TOKEN in secret and not re.fullmatch("[!-~]+", token):
            raise _invalid(name, f"must have one word of ASCII as its {_TOKEN}")
        ends = _load_certificate(tls, name, secret) if _CERTIFICATE in secret else None
        return cls(name, tls, token, _expiry(token), ends)

    def expired(self) -> BackendError | None:
        """Return the error for a token or a certificate that has expired, if one has."""
        for reason, what, ends in (
            (NotReadyReason.TOKEN_EXPIRED, "token", self.token_ends),
            (NotReadyReason.CERTIFICATE_EXPIRED, "certificate", self.certificate_ends),
        ):
            if ends and ends <= datetime.now(UTC):
                message = f"The {what} in Secret {self.secret_name} expired at {ends:%Y-%m-%d %H:%M:%S} UTC"
                return BackendError(reason, message)
        return None


def _invalid(name: str, fault: str) -> BackendError:
    return BackendError(NotReadyReason.INVALID_CREDENTIALS, f"Secret {name} {fault}")


def _pem_blocks(text: str) -> str:
    """Keep only the certificates of a bundle.

    Bundles name their authorities in comments, and OpenSSL takes only ASCII.
    """
    blocks = re.findall(r"-----BEGIN CERTIFICATE-----([^-]+)-----END", text)
    return "".join(ssl.DER_cert_to_PEM_cert(base64.b64decode(block)) for block in blocks) or "none"


def _load_certificate(tls: ssl.SSLContext, name: str, secret: Mapping[str, bytes]) -> datetime:
    """Load the client's certificate, and return when the first certificate of its chain ends.

    A grid proxy has its key and its chain in one file.
    """
    try:
        # Python reads a key only from a file, and this one is in memory alone.
        with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as file:
            file.write(b"\n".join([secret[_CERTIFICATE], secret.get(_KEY, b"")]))
            tls.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password=secret.get("passphrase", b""))
        return min(one.not_valid_after_utc for one in x509.load_pem_x509_certificates(secret[_CERTIFICATE]))
    except (ssl.SSLError, ValueError):
        fault = f"must have a certificate in {_CERTIFICATE} and its key in {_KEY}, in PEM, and any passphrase"
        raise _invalid(name, fault) from None


def _expiry(token: str) -> datetime | None:
    """Read when a JWT ends. Any other token is the server's to judge."""
    with contextlib.suppress(ValueError, LookupError, TypeError, OverflowError, OSError):
        claims = json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))
        return datetime.fromtimestamp(claims["exp"], UTC)
    return None
