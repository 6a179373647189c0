"""`jobferry board`: the watches and the server, until Ctrl-C."""

import asyncio
import signal

from jobferry.board.answers import Answers
from jobferry.board.feed import Feed
from jobferry.board.server import Server
from jobferry.board.summaries import backend_card, job_row, schedule_row
from jobferry.board.watching import Watch, watch_for_namespace
from jobferry.client.errors import JobferryError
from jobferry.client.reporting import Reporter, say
from jobferry.client.session import Session
from jobferry.kube.client import BACKENDS, CLUSTER_BACKENDS, JOBS, SCHEDULES, ApiError, ConfigError


def board(namespace: str | None, context: str | None, port: int, *, all_namespaces: bool) -> None:
    """Connect and serve. It runs in the main thread, which alone gets signals."""

    async def connected() -> None:
        session = await Session.connect(namespace, context, Reporter())
        try:
            await _serve(session, port, context, all_namespaces=all_namespaces)
        finally:
            await session.api.close()

    try:
        asyncio.run(connected())
    except (ApiError, ConfigError) as error:
        raise JobferryError(str(error)) from error


async def _serve(session: Session, port: int, context: str | None, *, all_namespaces: bool) -> None:
    """Serve the board, and keep it current until SIGINT or SIGTERM."""
    api, feed, namespace = session.api, Feed(), "" if all_namespaces else session.namespace
    jobs = Watch(api, feed, JOBS, namespace, job_row)
    await _check(jobs, namespace)
    watches = [
        jobs,
        Watch(api, feed, BACKENDS, namespace, backend_card),
        Watch(api, feed, CLUSTER_BACKENDS, "", backend_card),
        Watch(api, feed, SCHEDULES, namespace, schedule_row),
    ]
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        Server(Answers(session, namespace), feed, namespace, context).listening(port) as url,
        asyncio.TaskGroup() as group,
    ):
        tasks = [group.create_task(watch.run()) for watch in watches]
        tasks += [group.create_task(watch_for_namespace(api, feed, namespace))] if namespace else []
        print(url, flush=True)
        say("Open that URL in a browser, and keep it to yourself. Ctrl-C stops the board.")
        await stop.wait()
        for task in tasks:
            task.cancel()


async def _check(jobs: Watch, namespace: str) -> None:
    """Fail with a remedy if jobs cannot be watched. Without backends the page is still of use."""
    try:
        await jobs.check()
    except ApiError as error:
        if error.status == 404:
            remedy = "jobferry crds | kubectl apply --server-side -f -"
            raise JobferryError(f"The cluster lacks the CRD of batchjobs. Run: {remedy}") from error
        if error.status == 403:
            remedy = "Choose another namespace with -n" if namespace else "Leave out -A"
            raise JobferryError(f"{error}. {remedy}, or ask for get, list and watch on batchjobs") from error
        if error.status != 410:
            raise
