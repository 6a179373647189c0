"""Login nodes that want a time-based code after the key, through PAM."""

import secrets
import time

from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.hazmat.primitives.twofactor.totp import TOTP

from jobferry.sandbox.directories import unused_directory, write_file
from tests.servers.sites import LoginNode


class TotpNode(LoginNode):
    """`before` has PAM rules that precede the code."""

    def __init__(self, parent, extras, methods="publickey,keyboard-interactive", before="", **more):
        self._seed, self._used = secrets.token_bytes(20), 0
        self._users = unused_directory(parent, "oath") / "users"
        rule = f"auth required {extras.find('**/pam_oath.so')} usersfile={self._users} window=20"
        conf = f"AuthenticationMethods {methods}\nKbdInteractiveAuthentication yes"
        super().__init__(
            parent, conf, pam=f"{before}\n{rule}", libraries=extras.env["LD_LIBRARY_PATH"], **more
        )

    def _start(self):
        super()._start()
        write_file(self._users, f"HOTP/T30 {self.user} - {self._seed.hex()}\n", 0o600)

    def code(self):
        """A later one each time, since the node takes none twice."""
        self._used = max(self._used + 30, time.time())
        return TOTP(self._seed, 6, SHA1(), 30).generate(self._used).decode()

    @property
    def wrong_answers(self):
        return self.count("Failed keyboard-interactive")
