"""Puts the operator together, and runs it until it is told to stop."""

import asyncio
import contextlib
import gc
import logging
import signal
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from prometheus_client import REGISTRY

from jobferry import metrics, virtual_nodes
from jobferry.api.access import AccessStatus, JobAccess
from jobferry.backends.contract import DEFAULT_CLUSTER_NAME
from jobferry.controller import rights
from jobferry.controller.assembly import Controller
from jobferry.controller.collector import StateCollector
from jobferry.controller.options import Options
from jobferry.kube.caches import Caches
from jobferry.kube.client import NAMESPACES, SERVICES, Api
from jobferry.kube.health import Health
from jobferry.kube.informer import Informer
from jobferry.kube.leader_election import Lease
from jobferry.server import http
from jobferry.server.access import TicketReconciler
from jobferry.server.files import JobRequests
from jobferry.server.folders import FolderRequests
from jobferry.server.logins import LoginRequests
from jobferry.server.routes import Routes

_ACCESS_WORKERS = 4

log = logging.getLogger(__name__)


async def run(options: Options) -> None:
    """Run the operator until SIGINT or SIGTERM. With leader election, it first waits for the lease.

    It raises `ConfigError` or `ApiError` if it cannot start or go on, and `LeaseLost` if it loses the lease.
    """
    stop, health = asyncio.Event(), Health()

    def take_signals() -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)

    take_signals()
    # What the imports made stays for good, and need not be looked at in each collection.
    gc.freeze()
    async with contextlib.AsyncExitStack() as cleanup:
        api = await Api.connect()
        cleanup.push_async_callback(api.close)
        lease_name = f"jobferry{options.suffix}" if options.leader_elect else None
        whole_cluster = await rights.check(api, options.namespaces, lease_name)
        if options.virtual_nodes:
            await rights.demand(
                api, virtual_nodes.RIGHTS, "For --virtual-nodes, set virtualNodes.enabled in the chart"
            )
        if whole_cluster and options.cluster_name == DEFAULT_CLUSTER_NAME:
            options = replace(options, cluster_name=await _cluster_name(api))
        lease = Lease(api, lease_name, health) if lease_name else None
        routes, address = Routes(health, lease), None
        if options.listen:
            address = await cleanup.enter_async_context(http.serving(*options.listen, routes.all()))
            log.info("Listening on %s", address)
        caches = Caches(options.namespaces, whole_cluster=whole_cluster)

        async def lead() -> None:
            proxy = options.service and f"{SERVICES.path(api.namespace, options.service)}:http/proxy"
            await _act(api, caches, options, routes, proxy or address, take_signals)

        async def lead_in_turn(lease: Lease) -> None:
            cleanup.push_async_callback(lease.release)
            await lease.acquire(address or "")
            await _until_one_ends(lease.keep(), lead())

        await _until_one_ends(stop.wait(), lead_in_turn(lease) if lease else lead())


async def _cluster_name(api: Api) -> str:
    """Name the cluster by the UID of kube-system, since Kubernetes has no name for it."""
    found = await api.list(NAMESPACES, fields="metadata.name=kube-system")
    return "-".join([DEFAULT_CLUSTER_NAME, *(one["metadata"]["uid"][:8] for one in found)])


async def _act(
    api: Api,
    caches: Caches,
    options: Options,
    routes: Routes,
    address: str | None,
    take_signals: Callable[[], None],
) -> None:
    """Do the leader's work: fill the caches, and then run the reconcilers until cancelled."""
    controller = Controller(api, caches, options)
    accesses = TicketReconciler(
        JobAccess, api, caches.accesses, controller.writer, AccessStatus(address=address)
    )
    logins = LoginRequests(api, caches.logins, controller.writer, controller.backends, address)
    collector = StateCollector(caches.jobs, controller.backends, controller.queues)
    informer = Informer(api, caches, routes.health)
    nodes = options.virtual_nodes and virtual_nodes.VirtualNodes(api, caches, controller)
    try:
        # No job is decided before all backends are known, or it could miss its default one.
        await informer.list_all()
        for name in caches.absent_namespaces():
            log.warning("There is no namespace %s yet", name)
        folders = FolderRequests(caches.jobs, controller.jobs.readers)
        jobs = JobRequests(api, accesses, controller.backends, folders, caches.jobs)
        routes.of_leader = {"access": jobs.answer, "login": logins.answer}
        REGISTRY.register(collector)
        metrics.LEADER.set(1)
        log.info("The operator is running")
        await _until_one_ends(
            controller.run(),
            accesses.queue.run(_ACCESS_WORKERS),
            logins.tickets.queue.run(_ACCESS_WORKERS),
            *([nodes.run(*options.virtual_nodes)] if nodes and options.virtual_nodes else []),
            informer.keep_in_sync(),
            informer.run(started=take_signals),
        )
    finally:
        await controller.close()


async def _until_one_ends(*loops: Coroutine[Any, Any, object]) -> None:
    """Run the coroutines until one of them ends, cancel the others, and raise its error if it had one."""
    tasks = [asyncio.create_task(loop) for loop in loops]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    done.pop().result()
