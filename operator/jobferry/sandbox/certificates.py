"""Keys and certificates for one cluster."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jobferry.sandbox.directories import write_file


@dataclass(frozen=True)
class KeyPair:
    """The files of a certificate and its private key."""

    certificate: Path
    key: Path


class Authority:
    """A certificate authority whose own key is written down only when asked."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string("CN=jobferry-sandbox")
        # Python 3.13 and later refuse an authority without key usage and key identifiers.
        usage = x509.KeyUsage(
            digital_signature=False,
            content_commitment=False,
            key_encipherment=False,
            data_encipherment=False,
            key_agreement=False,
            key_cert_sign=True,
            crl_sign=False,
            encipher_only=False,
            decipher_only=False,
        )
        draft = self._draft(self._name, self._key, is_authority=True).add_extension(usage, critical=True)
        self.certificate = self._sign("ca", draft)

    def issue(
        self, name: str, subject: str, addresses: Sequence[x509.GeneralName] = (), days: float = 365
    ) -> KeyPair:
        """Make a key and a certificate for `subject`, and write them as NAME.key and NAME.crt."""
        key = ec.generate_private_key(ec.SECP256R1())
        draft = self._draft(x509.Name.from_rfc4514_string(subject), key, is_authority=False, days=days)
        if addresses:
            draft = draft.add_extension(x509.SubjectAlternativeName(addresses), critical=False)
        return KeyPair(self._sign(name, draft), self._write_key(name, key))

    def own_key(self) -> Path:
        return self._write_key("ca", self._key)

    def _write_key(self, name: str, key: ec.EllipticCurvePrivateKey) -> Path:
        pem = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
        return write_file(self._directory / f"{name}.key", pem, 0o600)

    def _draft(
        self, subject: x509.Name, key: ec.EllipticCurvePrivateKey, *, is_authority: bool, days: float = 365
    ) -> x509.CertificateBuilder:
        now = datetime.datetime.now(datetime.UTC)
        issuer_id = x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key())
        return (
            x509.CertificateBuilder()
            .subject_name(subject)
            .issuer_name(self._name)
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(x509.BasicConstraints(ca=is_authority, path_length=None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
            .add_extension(issuer_id, critical=False)
        )

    def _sign(self, name: str, draft: x509.CertificateBuilder) -> Path:
        pem = draft.sign(self._key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)
        return write_file(self._directory / f"{name}.crt", pem)
