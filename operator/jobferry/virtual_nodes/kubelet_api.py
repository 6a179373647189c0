"""Answers what the API server asks of a kubelet. Only logs are served, and only to callers with the right."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Any

from jobferry.api.job import BatchJob
from jobferry.kube.client import Api, ApiError, Resource
from jobferry.server.http import HttpError, Request
from jobferry.virtual_nodes.logs import LogStream, Wanted
from jobferry.virtual_nodes.pod_status import is_over
from jobferry.virtual_nodes.pods import PodReconciler
from jobferry.virtual_nodes.site_files import SiteFiles

ACCESS_REVIEWS = Resource("authorization.k8s.io", "v1", "subjectaccessreviews")
_LOGS = re.compile(r"/containerLogs/([-.a-z0-9]+)/([-.a-z0-9]+)/([-a-z0-9]+)")


class KubeletApi:
    """Handles the requests of callers whose certificate the cluster's authority has signed."""

    def __init__(self, api: Api, pods: PodReconciler, files: SiteFiles) -> None:
        self._api, self._pods, self._files = api, pods, files

    async def answer(self, request: Request) -> AsyncIterator[bytes]:
        """Raises `HttpError`. A container never restarts here, so its `previous` log is its only one."""
        if not (path := _LOGS.fullmatch(request.raw_path)):
            raise HttpError(
                400, "A virtual node of jobferry serves only logs: no exec, attach, ports or metrics"
            )
        key, container = (path[1], path[2]), path[3]
        pod = self._pods.find(key)
        await self._authorize(request.peer or {}, pod["spec"]["nodeName"] if pod else "")
        if not pod:
            raise HttpError(404, f"pod {key[1]} is not on this node")
        wanted, uid = Wanted.of(request.query), pod["metadata"]["uid"]

        def latest() -> tuple[BatchJob | None, bool]:
            now = self._pods.find(key)
            if not now or now["metadata"]["uid"] != uid:
                return None, False
            job = self._pods.job_of(now)
            return job, not (job.status.finished if job else is_over(now))

        job, may_grow = latest()
        if may_grow and not (wanted.follow or (job and job.status.start_time)):
            why = pod.get("status", {}).get("message") or "it is being submitted"
            raise HttpError(400, f'container "{container}" in pod "{key[1]}" is waiting to start: {why}')
        try:
            return await LogStream(self._files, wanted, latest).open()
        except HttpError as error:
            # The API server passes on the text of only this status and 400.
            raise HttpError(500, str(error)) from error

    async def _authorize(self, certificate: Mapping[str, Any], node: str) -> None:
        """Ask the API server whether the caller may read through this node, as a kubelet asks."""
        subject = [pair for part in certificate.get("subject", ()) for pair in part]
        user = next((value for name, value in subject if name == "commonName"), "")
        groups = [*(value for name, value in subject if name == "organizationName"), "system:authenticated"]
        asked = {"verb": "get", "resource": "nodes", "subresource": "proxy", "name": node}
        review = {"spec": {"user": user, "groups": groups, "resourceAttributes": asked}}
        try:
            allowed = user and (await self._api.create(ACCESS_REVIEWS.path(), review))["status"]["allowed"]
        except ApiError as error:
            raise HttpError(500, f"The caller's rights cannot be checked: {error}") from error
        if not allowed:
            raise HttpError(403, f"{user or 'The caller'} may not get nodes/proxy")
