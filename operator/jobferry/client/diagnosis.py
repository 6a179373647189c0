"""What a backend's Ready condition says about each step on the way to a job, and how to mend it."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from jobferry.api.backend import BackendSpec, BatchBackend
from jobferry.api.meta import Condition
from jobferry.api.ssh import Hop, Ssh
from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import NotReadyReason

OPERATOR = "operator"
STEPS = DNS, HOST_KEY, LOGIN, SCHEDULER, FOLDER = (
    "DNS and connection",
    "host key",
    "login",
    "scheduler commands",
    "shared folder",
)
CERTIFICATE, SERVICE, MEMBERS = "server's certificate", "service", "members"


@dataclass(frozen=True)
class Diagnosis:
    """The step at which a backend failed, and what to do about it."""

    step: str
    passed: tuple[str, ...]
    """The steps that must have worked for this reason to show. The operator checks in its own order."""
    remedy: str


_LOGGED_IN = DNS, HOST_KEY, LOGIN
_DIAGNOSES = {
    NotReadyReason.CONNECTING: Diagnosis(
        DNS,
        (),
        "The first check has not ended. Look for a firewall, or a login profile that waits for input.",
    ),
    NotReadyReason.UNREACHABLE: Diagnosis(
        DNS, (), "Check {field}.host and port, and that no firewall or VPN keeps the operator from the site."
    ),
    NotReadyReason.INVALID: Diagnosis(
        HOST_KEY, (), "Set {field}.knownHosts to the lines that `ssh-keyscan -p {port} {host}` prints."
    ),
    NotReadyReason.HOST_KEY_MISMATCH: Diagnosis(
        HOST_KEY,
        (DNS,),
        "Run `ssh-keyscan -p {port} {host}`, compare the keys with those that the site publishes,"
        " and put the lines in {field}.knownHosts.",
    ),
    NotReadyReason.LOCAL_NOT_ALLOWED: Diagnosis(
        LOGIN, (), "Add spec.ssh, or use a ClusterBatchBackend and `jobferry operator --allow-local`."
    ),
    NotReadyReason.MISSING_REFERENCE: Diagnosis(
        LOGIN,
        (),
        "Run `kubectl create secret generic {secret} --from-file=ssh-privatekey=FILE` in {home},"
        " and let the operator get Secrets there.",
    ),
    NotReadyReason.INVALID_CREDENTIALS: Diagnosis(
        LOGIN,
        (),
        "In Secret {secret}, ssh-privatekey must be the private key and not the .pub file, passphrase must"
        " open it, and certificate must be its current -cert.pub file.",
    ),
    NotReadyReason.CERTIFICATE_EXPIRED: Diagnosis(
        LOGIN,
        (),
        "Get a new certificate from the site, and put it in Secret {secret} in {home}, with the key if that"
        " is new too. It is used within seconds.",
    ),
    NotReadyReason.HOST_NOT_ALLOWED: Diagnosis(
        DNS,
        (),
        "Check {field}.host. Ask whoever runs the operator to add {host} and its address to --allowed-hosts,"
        " or for a ClusterBatchBackend.",
    ),
    NotReadyReason.FORWARDING_REFUSED: Diagnosis(
        DNS,
        (),
        "Check {field}.host and port, and ask the site to let the jump host forward to {host}:{port}"
        " (AllowTcpForwarding, PermitOpen, and no `restrict` on the key).",
    ),
    NotReadyReason.AUTHENTICATION_FAILED: Diagnosis(
        LOGIN,
        (DNS, HOST_KEY),
        "Check {field}.user, and any password or certificate in Secret {secret}. A plain key's public half"
        " belongs in that user's ~/.ssh/authorized_keys on {host}, or wherever the site takes keys. The next"
        " login may be an hour away, unless you change the Secret or the backend.",
    ),
    NotReadyReason.ONE_TIME_PASSWORD: Diagnosis(
        LOGIN,
        (DNS, HOST_KEY),
        "Run `jobferry login {name}`, and answer the prompts. To do without that, ask the site for an"
        " automation key or a short-lived certificate that {host} takes by itself.",
    ),
    NotReadyReason.LOGIN_REQUIRED: Diagnosis(
        LOGIN, (), "Run `jobferry login {name}` for {home}, and answer the site's prompts."
    ),
    NotReadyReason.FORCED_COMMAND: Diagnosis(
        LOGIN,
        (DNS, HOST_KEY),
        "That is what a forced command does: command= before the key in ~/.ssh/authorized_keys, ForceCommand"
        " in sshd_config, or force-command in a certificate. jobferry must run /bin/sh with a script on its"
        " input, so use `restrict` alone, or send the site docs/guides/for-site-admins.md. Otherwise check"
        " that the account has a shell, and that ~/.bashrc does not exit or start another.",
    ),
    NotReadyReason.SESSION_REFUSED: Diagnosis(
        LOGIN,
        (DNS, HOST_KEY),
        "If {host} only forwards connections, move it to spec.ssh.jumpHosts and name the login node in"
        " spec.ssh.host. Otherwise ask the site about MaxSessions.",
    ),
    NotReadyReason.SHELL_FAILED: Diagnosis(
        LOGIN,
        (DNS, HOST_KEY),
        "Remove what exits or starts another shell from the login profile and spec.setup.",
    ),
    NotReadyReason.SETUP_FAILED: Diagnosis(
        SCHEDULER, _LOGGED_IN, "Try the lines of spec.setup on the login node. The last one must succeed."
    ),
    NotReadyReason.SCHEDULER_NOT_FOUND: Diagnosis(
        SCHEDULER,
        _LOGGED_IN,
        "Check spec.type, and put the scheduler on PATH in spec.setup, such as with `module load`.",
    ),
    NotReadyReason.SCHEDULER_DOWN: Diagnosis(
        SCHEDULER,
        _LOGGED_IN,
        "Try the command on the login node, and ask the site. Jobs wait, and go on later.",
    ),
    NotReadyReason.UNREADABLE_REPLY: Diagnosis(
        SCHEDULER,
        _LOGGED_IN,
        "Check spec.type, and unset in spec.setup any alias or variable that changes the commands' output."
        " If that is the scheduler's own output, report it to jobferry with the version.",
    ),
    NotReadyReason.WORK_ROOT_UNUSABLE: Diagnosis(
        FOLDER,
        _LOGGED_IN,
        "Set spec.workRoot to a folder that all nodes share, that the user can write and that takes hard"
        " links. Check the quota too.",
    ),
    NotReadyReason.INTERNAL_ERROR: Diagnosis(
        OPERATOR, (), "This is a fault in jobferry. Report it with the operator's log."
    ),
}
_NEW_SECRET = "Put a current one in Secret {secret} in {home}. It is used within seconds."
_OF_SERVICES = {
    NotReadyReason.CONNECTING: Diagnosis(DNS, (), "The first check has not ended. Look for a firewall."),
    NotReadyReason.UNREACHABLE: Diagnosis(
        DNS, (), "Check {field}, and that no firewall keeps the operator from {host}."
    ),
    NotReadyReason.HOST_NOT_ALLOWED: Diagnosis(
        DNS,
        (),
        "Ask whoever runs the operator to add {host} to --allowed-hosts, or for a ClusterBatchBackend.",
    ),
    NotReadyReason.INVALID: Diagnosis(
        CERTIFICATE, (), "Set {field}.caBundle to the authority's certificate, in PEM."
    ),
    NotReadyReason.UNTRUSTED_CERTIFICATE: Diagnosis(
        CERTIFICATE,
        (DNS,),
        "Set {field}.caBundle to the authority that the site publishes, and use the host's name as the"
        " certificate has it.",
    ),
    NotReadyReason.MISSING_REFERENCE: Diagnosis(
        LOGIN, (), "Create Secret {secret} in {home}, and let the operator get Secrets there."
    ),
    NotReadyReason.INVALID_CREDENTIALS: Diagnosis(
        LOGIN, (), "`kubectl explain bb.{field}.secretName` lists the keys."
    ),
    NotReadyReason.TOKEN_EXPIRED: Diagnosis(LOGIN, (), f"The token has expired. {_NEW_SECRET}"),
    NotReadyReason.CERTIFICATE_EXPIRED: Diagnosis(LOGIN, (), f"The certificate has expired. {_NEW_SECRET}"),
    NotReadyReason.AUTHENTICATION_FAILED: Diagnosis(
        LOGIN, (DNS, CERTIFICATE), "Check Secret {secret} in {home}, and that the site admits its owner."
    ),
    NotReadyReason.RATE_LIMITED: Diagnosis(
        SERVICE, (DNS, CERTIFICATE), "Raise spec.pollInterval, or ask the site for a higher limit. Jobs wait."
    ),
    NotReadyReason.SCHEDULER_NOT_FOUND: Diagnosis(SERVICE, (), "The message says what is lacking."),
    NotReadyReason.SCHEDULER_DOWN: Diagnosis(
        SERVICE, (DNS, CERTIFICATE), "Ask the site. Jobs wait, and go on later."
    ),
    NotReadyReason.UNREADABLE_REPLY: Diagnosis(
        SERVICE,
        (DNS, CERTIFICATE),
        "Check that {field} leads to the service, and not to a portal or a login page.",
    ),
}
_OF_POOLS = {
    NotReadyReason.INVALID: Diagnosis(MEMBERS, (), "Take that name out of spec.pool.members."),
    NotReadyReason.MEMBER_NOT_FOUND: Diagnosis(
        MEMBERS, (), "Create that backend, or take it out of spec.pool.members."
    ),
    NotReadyReason.NO_MEMBER_READY: Diagnosis(MEMBERS, (), "Run `jobferry doctor` on each member."),
    NotReadyReason.CONNECTING: Diagnosis(MEMBERS, (), "Run `jobferry doctor` on each member."),
}
_UNKNOWN_NAME = Diagnosis(
    DNS, (), "The operator cannot resolve {host}. Check {field}.host, or give an address."
)
# getaddrinfo's errors are negative on Linux.
_RESOLVER_ERROR = re.compile(r"\[Errno -\d+\]|nodename nor servname|idna")


def hop_in(ssh: Ssh, message: str) -> tuple[str, Hop]:
    """Return the field and the settings of the SSH host that a message is about."""
    for number, hop in enumerate(ssh.jump_hosts):
        if message.startswith(f"ssh.jumpHosts[{number}]: "):
            return f"spec.ssh.jumpHosts[{number}]", hop
    return "spec.ssh", ssh


def steps_of(spec: BackendSpec) -> tuple[str, ...]:
    """Return the steps that `doctor` reports for this backend, in order."""
    if spec.http and spec.http.url.startswith("http:"):
        return DNS, LOGIN, SERVICE
    if spec.http or spec.awsbatch:
        return DNS, CERTIFICATE, LOGIN, SERVICE
    if not ((capabilities := CAPABILITIES.get(spec.type)) and capabilities.has_site):
        return (MEMBERS,) if spec.pool else ()
    return STEPS if spec.ssh else (SCHEDULER, FOLDER)


def _particulars(spec: BackendSpec, message: str) -> dict[str, object]:
    """Return the values for a remedy's placeholders, apart from `home`."""
    if spec.ssh:
        field, hop = hop_in(spec.ssh, message)
        return {"field": field, "host": hop.host, "port": hop.port, "secret": hop.secret_name or "NAME"}
    url = spec.http.url if spec.http else spec.awsbatch and spec.awsbatch.endpoint
    host = urlsplit(url).hostname if url else "AWS"
    return {
        "field": f"spec.{spec.type}",
        "host": host,
        "port": None,
        "secret": min(spec.secret_names, default=""),
    }


def _for_account(remedy: str) -> str:
    """Adapt a remedy to a backend on which each namespace's Secret names its account."""
    return (
        remedy.replace("{field}.user,", "the username,")
        .replace("generic {secret} ", "generic {secret} --from-literal=username=ACCOUNT ")
        .replace("In Secret {secret}, ", "In Secret {secret}, username must name the account, ")
    )


def diagnose(reason: str, message: str, spec: BackendSpec) -> Diagnosis:
    """Look up why a backend is not ready. The remedy has `_particulars`, home and name to fill in."""
    own = _OF_POOLS if spec.pool else _OF_SERVICES if spec.http or spec.awsbatch else {}
    if reason == NotReadyReason.UNREACHABLE and _RESOLVER_ERROR.search(message) and not own:
        return _UNKNOWN_NAME
    diagnoses = {known.value: diagnosis for known, diagnosis in (_DIAGNOSES | own).items()}
    return diagnoses.get(
        reason, Diagnosis(OPERATOR, (), "The operator is newer than this command. Upgrade it.")
    )


def remedy_for(backend: BatchBackend, ready: Condition) -> str:
    """Say what to do about a false Ready condition, with the backend's own values."""
    namespace, spec = backend.metadata.namespace, backend.spec
    home = f"namespace {namespace}" if namespace else "the operator's namespace"
    remedy = diagnose(ready.reason, ready.message, spec).remedy
    if spec.has_accounts:
        remedy = _for_account(remedy)
    return remedy.format(**_particulars(spec, ready.message), home=home, name=backend.metadata.name)
