"""The board with 10,000 jobs: `python -m benchmarks.board [COUNT]`.

The API server, `jobferry board` and Chromium are real. No operator runs: this program writes the statuses.
"""

import asyncio
import contextlib
import http.client
import os
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil

from jobferry.kube.client import JOBS, Api
from tests.harness.board import board
from tests.harness.cli import Cli
from tests.harness.cluster import manifest
from tests.harness.servers import Servers
from tests.servers.chromium import chromium

CHANGES_PER_SECOND = 50
STATES = [
    {"phase": "Queued", "reason": "Queued", "message": "Slurm job {} is waiting: Priority"},
    {"phase": "Running", "reason": "Running", "message": "Slurm job {} is running: node17"},
    {"phase": "Succeeded", "reason": "Completed", "message": "Slurm job {} completed on node17"},
    {"phase": "Failed", "reason": "OOMKilled", "message": "Slurm ended job {} on node17: OUT_OF_MEMORY"},
]
SCROLL = """async (frames) => {
  const grid = document.getElementById("jobs"), times = [];
  for (let frame = 0; frame <= frames; frame++) {
    times.push(await new Promise(requestAnimationFrame));
    grid.scrollTop += 96;
  }
  return times.slice(1).map((time, at) => time - times[at]);
}"""
# From the key to the end of the next frame.
PRESS = """async (keys) => {
  const times = [];
  for (const key of keys) {
    const began = performance.now();
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    times.push(performance.now() - began);
  }
  return times;
}"""


def name_of(number):
    return f"align-sample-{number:05}"


@contextlib.asynccontextmanager
async def connection():
    api = await Api.connect()
    try:
        yield api
    finally:
        await api.close()


async def set_status(api, number, turn):
    state, now = STATES[(number + turn) % len(STATES)], time.strftime("%FT%TZ", time.gmtime())
    message = state["message"].format(number)
    status = {**state, "message": message, "backend": "hpc", "nativeId": str(number), "startTime": now}
    await api.merge(f"{JOBS.path('default', name_of(number))}/status", {"status": status})


async def create(count):
    async def work(numbers):
        for number in numbers:
            body = manifest("BatchJob", name_of(number), {"backend": "hpc", "command": ["true"]})
            await api.create(JOBS.path("default"), body)
            await set_status(api, number, 0)

    async with connection() as api:
        numbers = iter(range(count))
        await asyncio.gather(*(work(numbers) for _ in range(8)))


async def churn(count, stop):
    """Gives the rate that it reached."""
    async with connection() as api:
        began = time.monotonic()
        done = 0
        while not stop.is_set():
            done += 1
            await set_status(api, done * 7 % count, 1)
            await asyncio.sleep(began + done / CHANGES_PER_SECOND - time.monotonic())
        return done / (time.monotonic() - began)


def first_message(url):
    with contextlib.closing(http.client.HTTPConnection(urlsplit(url).netloc)) as link:
        link.request("GET", f"{urlsplit(url).path}events")
        return link.getresponse().readline()


def spread(times):
    high = statistics.quantiles(times, n=20)[-1]
    return f"median {statistics.median(times):.0f} ms, 95% within {high:.0f} ms, most {max(times):.0f} ms"


def main(count):
    with Servers() as servers:
        kubeconfig = servers.cluster().control_plane.kubeconfig
        os.environ["KUBECONFIG"] = str(kubeconfig)
        asyncio.run(create(count))
        with chromium(servers.directory) as browser:
            page, began = browser.new_page(viewport={"width": 1600, "height": 1000}), time.monotonic()
            loaded = page.locator("#count", has_text=f"{count:,} jobs")
            with board(Cli(kubeconfig)) as served:
                page.goto(served.url)
                loaded.wait_for(timeout=300_000)
                print(f"From the command to all {count} jobs: {time.monotonic() - began:.1f} s")
                began = time.monotonic()
                page.reload()
                loaded.wait_for()
                print(f"A reload: {time.monotonic() - began:.2f} s")
                print(f"Sent for each job: {len(first_message(served.url)) / count:.0f} bytes")
                print(f"Rows in the document: {page.locator('#rows .row').count()}")
                under_churn(page, count)
                print(f"The board's memory: {psutil.Process(served.pid).memory_info().rss / 2**20:.0f} MiB")
                print(f"Load average: {os.getloadavg()[0]:.1f}")


def under_churn(page, count):
    stop = threading.Event()
    with ThreadPoolExecutor() as pool:
        rate = pool.submit(asyncio.run, churn(count, stop))
        try:
            print(f"Between frames, scrolling three rows in each: {spread(page.evaluate(SCROLL, 900))}")
            print(f"Choosing a phase: {spread(page.evaluate(PRESS, list('0203050' * 6)))}")
            print(f"Moving down a row: {spread(page.evaluate(PRESS, ['j'] * 100))}")
        finally:
            stop.set()
        print(f"Meanwhile, changes a second: {rate.result():.0f}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 10_000)
