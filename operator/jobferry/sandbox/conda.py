"""Programs from conda-forge."""

import asyncio
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import rattler

from jobferry.sandbox import cache
from jobferry.sandbox.errors import SandboxError, last_lines


def install(name: str, specs: Sequence[str]) -> Path:
    """Install relocatable packages into a cached environment, and return its bin directory."""
    contents = (list(specs), str(rattler.Subdir.current()))
    return cache.entry(name, contents, partial(_fill, specs)) / "bin"


def _fill(specs: Sequence[str], target: Path, scratch: Path, report: cache.ReportBytes) -> None:
    async def download() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=scratch / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        total = sum(record.size or 0 for record in records)
        # mypy takes the protocol's do-nothing defaults for abstract methods.
        reporter = _Reporter(report, total)  # type: ignore[abstract]
        await rattler.install(records, target, cache_dir=scratch / "packages", reporter=reporter)

    try:
        asyncio.run(download())
    except Exception as error:  # rattler's exceptions have no common base
        raise SandboxError(f"could not download from conda-forge: {last_lines(str(error))}") from error


class _Reporter(rattler.InstallerReporter):
    """Adds up the downloads that run side by side."""

    def __init__(self, report: cache.ReportBytes, total: int) -> None:
        self._report = report
        self._total = total
        self._received: dict[int, int] = {}

    def on_populate_cache_start(self, operation: int, package_name: str) -> int:
        return operation

    def on_download_start(self, cache_entry: int) -> int:
        return cache_entry

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._received[download_idx] = progress
        self._report(sum(self._received.values()), self._total)
