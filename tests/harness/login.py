"""A user's own SSH login to a site, apart from the operator's."""

import asyncio
import secrets
from shlex import quote

import asyncssh


class Login:
    def __init__(self, ssh, private_key, setup=""):
        self.ssh, self.private_key, self.setup = ssh, private_key, setup

    @classmethod
    def of(cls, sshd, setup=""):
        ssh = {"host": sshd.host, "port": sshd.port, "user": sshd.user, "knownHosts": sshd.known_hosts}
        return cls(ssh, sshd.private_key, setup)

    def sh(self, script, *, check=True):
        """The output of shell lines, run where the scheduler's commands can be found."""
        mark = secrets.token_hex(8)
        done = asyncio.run(self.run("bash -l -s", f"{self.setup}\necho {mark}\n{script}\n".encode()))
        assert not check or done.exit_status == 0, f"{script}: {done.stdout}{done.stderr}"
        return done.stdout.decode(errors="replace").partition(f"{mark}\n")[2]

    def write(self, path, text):
        self.sh(f"printf %s {quote(text)} >{quote(path)}.new && chmod +x {quote(path)}.new")
        self.sh(f"mv {quote(path)}.new {quote(path)}")

    def read(self, path):
        return self.sh(f"cat {quote(path)}", check=False)

    def exists(self, path):
        return self.sh(f"if [ -e {quote(path)} ]; then echo yes; fi") == "yes\n"

    async def run(self, command, stdin):
        async with asyncssh.connect(
            self.ssh["host"],
            self.ssh.get("port", 22),
            username=self.ssh["user"],
            client_keys=[asyncssh.import_private_key(self.private_key)],
            known_hosts=self.ssh["knownHosts"].encode(),
            config=None,
            agent_path=None,
        ) as connection:
            return await connection.run(command, input=stdin, encoding=None)
