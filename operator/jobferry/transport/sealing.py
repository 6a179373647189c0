"""Encrypts a person's answers for the operator, since the way there from the API server is plain HTTP."""

import json
from collections.abc import Sequence

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import TypeAdapter

_KEY_BYTES = 32
# Each message has a key of its own.
_NONCE = bytes(12)
_ANSWERS = TypeAdapter(list[str])


def seal(answers: Sequence[str], public_key: str, question: str) -> bytes:
    """Encrypt answers so that only the key's owner reads them, and only as those to this question."""
    own = X25519PrivateKey.generate()
    cipher = _cipher(own, bytes.fromhex(public_key))
    text = json.dumps([*answers]).encode()
    # Blanks hide how long a password is.
    padded = text + b" " * (-len(text) % 256)
    return own.public_key().public_bytes_raw() + cipher.encrypt(_NONCE, padded, question.encode())


class Unsealer:
    """Holds a private key, which never leaves the process."""

    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw().hex()

    def answers(self, sealed: bytes, question: str) -> list[str] | None:
        """Return the answers, or None if they are not for this key and this question."""
        try:
            cipher = _cipher(self._key, sealed[:_KEY_BYTES])
            return _ANSWERS.validate_json(cipher.decrypt(_NONCE, sealed[_KEY_BYTES:], question.encode()))
        except (ValueError, InvalidTag):
            return None


def _cipher(own: X25519PrivateKey, other: bytes) -> ChaCha20Poly1305:
    shared = own.exchange(X25519PublicKey.from_public_bytes(other))
    return ChaCha20Poly1305(HKDF(SHA256(), _KEY_BYTES, salt=None, info=b"jobferry login").derive(shared))
