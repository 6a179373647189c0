"""The real controller in the tests' process, which a test can kill at any request."""

import asyncio
import contextvars
import copy
import re
from collections import Counter

from jobferry.controller.assembly import Controller
from jobferry.controller.options import Options
from jobferry.kube.caches import Caches, relist
from tests.harness.crash import STEPS
from tests.rig.api import MemoryApi, parse

# The tasks of the operator that the running code belongs to.
_TASKS = contextvars.ContextVar("tasks", default=None)
_WATCH_LAG = 0.01


def owned_task(loop, coroutine, **options):
    """A task factory that notes each task with the operator that made it."""
    task = asyncio.Task(coroutine, loop=loop, **options)
    if (tasks := _TASKS.get()) is not None:
        tasks.add(task)
        task.add_done_callback(tasks.discard)
    return task


class InProcessOperator:
    def __init__(self, server, timeline, make=Controller):
        self._server, self._timeline, self._make = server, timeline, make
        self.controller = self._watcher = self._fatal_moment = None
        self._tasks = set()
        self.writes = Counter()
        """By what was written, such as batchjobs/status."""

    @property
    def running(self):
        return self._watcher is not None

    def start(self, dying=None):
        """Start anew. `dying` is a moment such as before-attempt: one of `STEPS`, before or after it."""
        self.kill()
        self._fatal_moment, self._tasks, self.controller = dying, set(), None
        context = contextvars.copy_context()
        context.run(_TASKS.set, self._tasks)
        context.run(self._timeline.create_task, self._run())
        self._timeline.wait(lambda: self.controller)

    def kill(self):
        if self._watcher:
            self._server.watchers.remove(self._watcher)
            self._watcher = None
        for task in self._tasks:
            task.cancel()

    async def _run(self):
        api, caches = MemoryApi(self._server, self._intercept), Caches()
        controller = self._make(api, caches, Options())
        # A controller may watch a kind by itself.
        caches = [*({one.resource: one for one in (*caches, *getattr(controller, "caches", ()))}).values()]
        self._watcher = self._watcher_for(caches)
        self._server.watchers.append(self._watcher)
        for cache in caches:
            await relist(api, cache, "")
        self.controller = controller
        await controller.run()

    def _watcher_for(self, caches):
        """Feeds the operator's caches a moment late, as an informer does."""
        by_plural, context = {cache.resource.plural: cache for cache in caches}, contextvars.copy_context()

        def deliver(cache, body, gone):
            if self._watcher is watch:
                (cache.remove if gone else cache.put)(body)

        def watch(plural, body, gone):
            if cache := by_plural.get(plural):
                self._timeline.call_later(
                    _WATCH_LAG, deliver, cache, copy.deepcopy(body), gone, context=context
                )
                # Timers of one moment would ring in any order.
                self._timeline.tick()

        return watch

    def _intercept(self, when, method, path, body):
        if method == "GET":
            return
        plural, _, _, part = parse(path)
        moment = re.fullmatch(r"(before|after)-(\w+)", self._fatal_moment or "")
        if when == "after":
            self.writes[f"{plural}/{part}".rstrip("/")] += 1
        if moment and moment[1] == when and plural != "events" and STEPS[moment[2]](path, str(body)):
            self.kill()
            raise asyncio.CancelledError
