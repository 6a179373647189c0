import contextlib
import json

from tests.servers.arex import Arex
from tests.targets.service import ServiceTarget


class ArcTarget(ServiceTarget):
    type = "arc"
    submission, admission, listing = "action=new", "PUT .*/gate", "action=status"
    held = {"nativeArgs": ['(starttime="20990101000000Z")']}
    row_change = rb'"state": ?("\w+")', rb'"state": {"name": \1}'
    refused = ({"queue": "nowhere"}, "Requested queue nowhere is not allowed")

    @classmethod
    @contextlib.contextmanager
    def start(cls, servers, version=None):
        with Arex(servers.directory, version) as arex:
            target = cls()
            target.servers, target.arex, target.scheduler = servers, arex, arex.daemon
            yield target

    def connect(self):
        return self.arex.connect()

    def settings(self, front):
        own = {"url": self.arex.url, "caBundle": self.arex.authority.certificate.read_text()}
        return ({"url": f"{front.url}/arex", "caBundle": front.ca_bundle} if front else own) | {
            "sharedSessionDir": True
        }

    def credentials(self, pair=None):
        pair = pair or self.arex.user
        return {"tls.crt": pair.certificate.read_text(), "tls.key": pair.key.read_text()}

    def hide(self, job_status, answer):
        if job_status["nativeId"].encode() in answer.body and b'"state"' in answer.body:
            gone = {
                "status-code": "404",
                "reason": "Job not found",
                "id": job_status["nativeId"],
                "state": "None",
            }
            answer.body = json.dumps({"job": gone}).encode()
        return answer

    def files(self, job_status, pattern):
        folder = (job_status.get("array") or job_status["attempt"])["placement"]["folder"]
        return list((self.arex.directory / "session").glob(f"{folder.replace('SESSION', '*')}/{pattern}"))

    def act(self, action, native_id):
        _, text = self.arex.ask("POST", f"jobs?action={action}", {"job": [{"id": native_id}]})
        return self.arex.first(json.loads(text))

    def is_live(self, job_status):
        return self.act("status", job_status["nativeId"])["state"] not in (
            "None",
            "FINISHED",
            "FAILED",
            "KILLED",
        )

    def cancel(self, job_status):
        self.act("kill", job_status["nativeId"])


TARGET = ArcTarget
