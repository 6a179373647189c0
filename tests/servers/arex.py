"""An ARC compute element on loopback, whose jobs are forked processes of the sandbox's account."""

import contextlib
import http.client
import ipaddress
import json
import ssl
from shlex import quote

from cryptography import x509

from jobferry.sandbox import commands, debian, ports
from jobferry.sandbox.account import Account
from jobferry.sandbox.certificates import Authority
from jobferry.sandbox.directories import make_directory, write_file
from jobferry.sandbox.part import Part
from tests.servers import releases

PACKAGES = ("nordugrid-arc-arex", "nordugrid-arc-plugins-needed")
LOOPBACK = [x509.IPAddress(ipaddress.ip_address(ports.LOOPBACK))]

_CONF = """\
[common]
hostname = localhost
x509_host_key = {here}/host.key
x509_host_cert = {here}/host.crt
x509_cert_dir = {here}/trusted
x509_voms_dir = {here}/trusted
[authgroup:users]
subject = /CN=alice
[mapping]
map_to_user = users {user}:{user}
[lrms]
lrms = fork
[arex]
user = {user}
controldir = {here}/control
sessiondir = {here}/session
tmpdir = {here}/tmp
logfile = {here}/arex.log
joblog = {here}/jobs.log
helperlog = {here}/helpers.log
helper = . /bin/sh {here}/scan.sh
wakeupperiod = 2
[arex/ws]
wsurl = https://127.0.0.1:{port}/arex
logfile = {here}/ws.log
[arex/ws/jobs]
allowaccess = users
[infosys]
logfile = {here}/info.log
[infosys/glue2]
admindomain_name = sandbox
[infosys/cluster]
[queue:fork]
fork_job_limit = 64
"""
# Debian's start scripts would listen on every address.
_SERVER = """\
<ArcConfig xmlns="http://www.nordugrid.org/schemas/ArcConfig/2007">
<Server><Logger><File>{here}/arex.log</File><Level>WARNING</Level></Logger></Server>
<ModuleManager><Path>/usr/lib/arc</Path></ModuleManager>{plugins}
<Chain>
<Component name="tcp.service" id="tcp"><next id="tls"/>
<Listen><Interface>127.0.0.1</Interface><Port>{port}</Port><Version>4</Version><NoDelay>true</NoDelay></Listen>
</Component>
<Component name="tls.service" id="tls"><next id="http"/><KeyPath>{here}/host.key</KeyPath>
<CertificatePath>{here}/host.crt</CertificatePath><CACertificatesDir>{here}/trusted</CACertificatesDir></Component>
<Component name="http.service" id="http"><next id="paths"/>
<SecHandler name="arclegacy.handler" event="incoming"><ConfigFile>{here}/run.conf</ConfigFile></SecHandler>
</Component>
<Plexer name="plexer.service" id="paths"><next id="arex">^/arex</next></Plexer>
<Service name="a-rex" id="arex"><SecHandler name="arclegacy.map" event="incoming">
<ConfigBlock><ConfigFile>{here}/run.conf</ConfigFile><BlockName>mapping</BlockName></ConfigBlock></SecHandler>
<endpoint>https://127.0.0.1:{port}/arex</endpoint><gmconfig>{here}/run.conf</gmconfig>
<InfoproviderWakeupPeriod>15</InfoproviderWakeupPeriod></Service>
</Chain></ArcConfig>
"""
# A-REX looks for ended jobs every 20 s, and learns states every minute. These do so within a
# second or two, and rest while nothing runs.
_SCAN = """\
while sleep 1; do
    grep -qs INLRMS {here}/control/processing/*.status &&
        sh -c 'sleep() {{ :; }}; . "$0"' /usr/share/arc/scan-fork-job --config {here}/run.conf {here}/control
done
"""
_INFO = """\
#!/bin/sh
cd {here}
for _ in $(seq 100); do
    [ -e looked ] && [ -z "$(find control -name '*.status' -newer looked | head -n 1)" ] || break
    [ -z "$(find control/processing -name '*.status' -newermt '-10 sec' | head -n 1)" ] || break
    sleep 0.5
done
touch looked
exec /usr/share/arc/CEinfo.real.pl "$@"
"""
# Its scripts start Python a dozen times for each job, only to read a configuration that never changes.
_PARSER = """\
#!/bin/sh
case " $* " in *' --load '*) ;; *) exec "$0.real" "$@" ;; esac
answer={here}/tmp/answer-$(echo "$*" | md5sum | cut -c 1-32)
[ ! -e "$answer" ] || exec cat "$answer"
"$0.real" "$@" >"$answer.$$" || {{ code=$?; cat "$answer.$$"; exit $code; }}
mv "$answer.$$" "$answer" && cat "$answer"
"""


class Arex(Part):
    def __init__(self, directory, version=None):
        super().__init__(directory, "arc")
        self._release = releases.ARC[version or next(iter(releases.ARC))]

    def _start(self):
        here, self.account = self.directory, Account(self.sandbox_directory)
        programs = self._unpack()
        self.port = self._reserve_port()
        self.url = f"https://{ports.LOOPBACK}:{self.port}/arex"
        self._issue_certificates(debian.unpack("openssl", ["openssl"], here / "openssl"))
        plugins = ("mcctcp", "mcctls", "mcchttp", "arex", "arcshc", "arcshclegacy")
        values = {"here": here, "port": self.port, "user": self.account.user}
        values["plugins"] = "".join(f"<Plugins><Name>{name}</Name></Plugins>" for name in plugins)
        for name, text in {"arc.conf": _CONF, "server.xml": _SERVER, "scan.sh": _SCAN}.items():
            write_file(here / name, text.format(**values))
        provider = programs.root / "usr/share/arc/CEinfo.pl"
        provider.rename(provider.with_name("CEinfo.real.pl"))
        write_file(provider, _INFO.format(**values), 0o755)
        parser = programs.root / "usr/lib/arc/arcconfig-parser"
        parser.rename(f"{parser}.real")
        write_file(parser, _PARSER.format(**values), 0o755)
        for name in ("control", "session", "tmp"):
            make_directory(here / name)
        owned = [here, *(path for path in here.iterdir() if path != programs.root)]
        commands.output(["chown", f"{self.account.uid}:{self.account.gid}", *owned])

        # Its programs look for each other under /usr.
        overlay = f"mount -t overlay -o lowerdir={quote(str(programs.root))}/usr:/usr overlay /usr"
        user = ["setpriv", f"--reuid={self.account.uid}", f"--regid={self.account.gid}", "--clear-groups"]
        inside = self.account.visible_to([*commands.after_script(overlay), *user])
        env = {
            "HOME": str(here),
            "TMPDIR": f"{here}/tmp",
            "ARC_LOCATION": "/usr",
            "ARC_CONFIG": f"{here}/arc.conf",
        }
        # Each of its scripts starts Python several times, which would otherwise compile its library anew.
        env["PYTHONPYCACHEPREFIX"] = f"{here}/tmp/python"
        env["X509_CERT_DIR"] = f"{here}/trusted"
        if self._release == debian.host_release():
            env["LD_LIBRARY_PATH"] = programs.env["LD_LIBRARY_PATH"]
        parser = [
            "/usr/lib/arc/arcconfig-parser",
            "--config",
            here / "arc.conf",
            "--runconfig",
            here / "run.conf",
        ]
        commands.output([*inside, *parser, "--save"], {"PATH": commands.SYSTEM_PATH, **env})
        server = [*inside, "/usr/sbin/arched", "-f", "-c", here / "server.xml"]
        self.daemon = self._start_daemon("arched", server, env=env, ready=self._answers)

    def _unpack(self):
        if self._release == debian.host_release():
            return debian.unpack("arc", PACKAGES, self.directory / "programs")
        return debian.unpack_release(
            "arc", self._release, PACKAGES, self.directory / "programs", dependencies=".*"
        )

    def _issue_certificates(self, programs):
        self.authority = Authority(self.directory)
        self.host = self.authority.issue("host", "CN=arex", LOOPBACK)
        self.user = self.authority.issue("alice", "CN=alice")
        digest = ["openssl", "x509", "-hash", "-noout", "-in", self.authority.certificate]
        name = commands.output(digest, programs.env).strip()
        write_file(
            make_directory(self.directory / "trusted") / f"{name}.0", self.authority.certificate.read_bytes()
        )

    def connect(self):
        context = ssl.create_default_context(cafile=self.authority.certificate)
        context.load_cert_chain(self.user.certificate, self.user.key)
        return http.client.HTTPSConnection(ports.LOOPBACK, self.port, context=context, timeout=60)

    def ask(self, method, path, body=None):
        """As the user. The status, and the body."""
        connection = self.connect()
        headers = {"Accept": "application/json", "Content-Type": "application/json"}
        connection.request(method, f"/arex/rest/1.0/{path}", body and json.dumps(body), headers)
        with connection.getresponse() as answer:
            return answer.status, answer.read().decode()

    @staticmethod
    def first(answer):
        """The first job of an answer. ARC 6 puts a lone one in no list."""
        return answer["job"][0] if isinstance(answer["job"], list) else answer["job"]

    def _answers(self):
        with contextlib.suppress(OSError, http.client.HTTPException):
            return "ComputingService" in self.ask("GET", "info")[1]
        return False
