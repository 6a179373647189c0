"""The web server that jobs deliver to. It adds each upload to the ledger, and can refuse them."""

import contextlib
from urllib.parse import urlsplit

from tests.servers import web


class Handler(web.Handler):
    def do_PUT(self):
        store, path = self.server, self._name()
        name, content = path.partition("/")[0], self.rfile.read(int(self.headers["Content-Length"]))
        refused = store.refuses(name)
        fate = "refused" if refused else "replacing" if path in store.files else "new"
        if not refused:
            store.files[path] = content
        with store.ledger.open("a") as ledger:
            ledger.write(f"put {name} {fate} {'+'.join(content.decode().split())}\n")
        self._answer(403 if refused else 201, b"")

    def _name(self):
        """Pods reach it as their proxy, so that a URL means the same to them as to a site."""
        return urlsplit(self.path).path[1:]


@contextlib.contextmanager
def serving(ledger):
    """`refuses` is asked with the job's name at each upload."""
    with web.serving(Handler) as store:
        store.ledger, store.refuses = ledger, lambda name: False
        yield store
