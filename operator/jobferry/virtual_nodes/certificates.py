"""The TLS of the server of logs: a kubelet's certificate, and the cluster's authority for callers."""

import asyncio
import base64
import contextlib
import ipaddress
import logging
import secrets
import socket
import ssl
import tempfile
from datetime import timedelta
from typing import NoReturn, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from jobferry import clock
from jobferry.kube.client import CONFIG_MAPS, Api, ApiError, ConfigError, Object, Resource

REQUESTS = Resource("certificates.k8s.io", "v1", "certificatesigningrequests")
_AUTHORITIES = CONFIG_MAPS.path("kube-system", "extension-apiserver-authentication")
_SUBJECT = x509.Name.from_rfc4514_string("CN=system:node:jobferry,O=system:nodes")
_PEM = serialization.Encoding.PEM
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 10
_AUTHORITY_PAUSE = 600

log = logging.getLogger(__name__)


class Certificates:
    """Keeps `tls` current. Until the cluster signs a certificate, it has one that it has signed itself."""

    def __init__(self, api: Api, address: str) -> None:
        self._api, self.address = api, address
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.verify_mode = ssl.CERT_REQUIRED
        self._use(self._self_signed())

    @classmethod
    async def of(cls, api: Api, host: str) -> Self:
        """Raises `ConfigError` if the host has no address, or no temporary file can be made."""
        try:
            found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise ConfigError(f"--virtual-nodes: {host} has no address: {error}") from error
        try:
            return cls(api, str(found[0][4][0]))
        except OSError as error:
            raise ConfigError(f"--virtual-nodes needs a folder for temporary files: {error}") from error

    async def keep_current(self) -> None:
        await asyncio.gather(self._trust_the_cluster(), self._renew())

    async def _trust_the_cluster(self) -> NoReturn:
        """Load the authorities of the API server's clients. Until then, no caller is admitted."""
        while True:
            try:
                body = await self._api.get(_AUTHORITIES) or {}
                self.tls.load_verify_locations(cadata=body.get("data", {}).get("client-ca-file", "none"))
            except (ApiError, ssl.SSLError) as error:
                log.warning("The cluster's authority for clients cannot be read: %s", error)
                await asyncio.sleep(6 * _LONGEST_PAUSE)
            else:
                await asyncio.sleep(_AUTHORITY_PAUSE)

    async def _renew(self) -> NoReturn:
        while True:
            try:
                chain = await self._ask()
            except ApiError as error:
                log.warning("No serving certificate could be had: %s", error)
                await asyncio.sleep(_LONGEST_PAUSE)
                continue
            pause = _AUTHORITY_PAUSE * 6.0
            if chain:
                self._use(chain)
                log.info("Virtual nodes serve logs with a certificate of the cluster")
                pause = clock.seconds_until(x509.load_pem_x509_certificate(chain).not_valid_after_utc) * 0.7
            await asyncio.sleep(max(pause, _LONGEST_PAUSE))

    async def _ask(self) -> bytes | None:
        """Make a request, and wait until it is signed. None if it is denied, or has been cleaned away."""
        draft = x509.CertificateSigningRequestBuilder().subject_name(_SUBJECT)
        signed = draft.add_extension(self._names, critical=False).sign(self._key, hashes.SHA256())
        spec = {
            "request": base64.b64encode(signed.public_bytes(_PEM)).decode(),
            "signerName": "kubernetes.io/kubelet-serving",
            "usages": ["digital signature", "server auth"],
        }
        body = {"metadata": {"generateName": "jobferry-virtual-nodes-"}, "spec": spec}
        request: Object = await self._api.create(REQUESTS.path(), body)
        path, name, pause = REQUESTS.path_of(request), request["metadata"]["name"], _FIRST_PAUSE
        approval = {"type": "Approved", "status": "True", "reason": "OwnRequest"}
        try:
            await self._api.replace(f"{path}/approval", request | {"status": {"conditions": [approval]}})
        except ApiError:
            log.info("If `kubectl logs` fails on a certificate, run: kubectl certificate approve %s", name)
        while not (status := request.get("status", {})).get("certificate"):
            if not request or {one["type"] for one in status.get("conditions", [])} & {"Denied", "Failed"}:
                log.warning("The request %s for a serving certificate was not granted", name)
                return None
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_PAUSE)
            with contextlib.suppress(ApiError):
                request = await self._api.get(path) or {}
        return base64.b64decode(status["certificate"])

    def _self_signed(self) -> bytes:
        now = clock.now()
        draft = x509.CertificateBuilder(
            _SUBJECT,
            _SUBJECT,
            self._key.public_key(),
            x509.random_serial_number(),
            now - timedelta(days=1),
            now + timedelta(days=3650),
        )
        signed = draft.add_extension(self._names, critical=False).sign(self._key, hashes.SHA256())
        return signed.public_bytes(_PEM)

    def _use(self, chain: bytes) -> None:
        """Serve this chain from now on. `ssl` reads only files, so the key is encrypted for its way there."""
        password = secrets.token_hex().encode()
        encryption = serialization.BestAvailableEncryption(password)
        with tempfile.NamedTemporaryFile(buffering=0) as file:
            file.write(self._key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, encryption) + chain)
            self.tls.load_cert_chain(file.name, password=password)
