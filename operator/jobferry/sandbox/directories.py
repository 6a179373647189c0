"""The sandbox's directories and files. Modes are explicit: jobs run as another user, whatever the umask."""

import contextlib
import itertools
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from jobferry.sandbox import janitor

# A socket's path is limited to 107 bytes, and the parts add up to about 60.
LONGEST_PARENT = 30


@contextlib.contextmanager
def workspace() -> Iterator[Path]:
    """Make a temporary directory with a short path, which is removed even if this process is killed."""
    parent = Path(tempfile.gettempdir()).resolve()
    if len(str(parent)) > LONGEST_PARENT or not open_to_everyone(parent):
        parent = Path("/tmp")
    directory = Path(tempfile.mkdtemp(prefix="jobferry-", dir=parent))
    with janitor.removing("directory", directory):
        directory.chmod(0o755)
        yield directory


def open_to_everyone(directory: Path) -> bool:
    """True if any user can enter the directory and all of its parents."""
    return all(path.stat().st_mode & stat.S_IXOTH for path in (directory, *directory.parents))


def make_directory(path: Path, mode: int = 0o755) -> Path:
    """Create a directory and its parents. Those that exist stay as they are."""
    if not path.is_dir():
        make_directory(path.parent)
        path.mkdir(exist_ok=True)
        path.chmod(mode)
    return path


def unused_directory(parent: Path, name: str) -> Path:
    """Create parent/name, or name-2, name-3 and so on if that is taken."""
    candidates = (parent / (f"{name}-{count}" if count > 1 else name) for count in itertools.count(1))
    return make_directory(next(path for path in candidates if not path.exists()))


def write_file(path: Path, content: str | bytes, mode: int = 0o644) -> Path:
    path.touch(mode)
    path.chmod(mode)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
