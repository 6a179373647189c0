"""The truth: what each command did and read, and what the store received, in the order that it happened."""

import collections
from typing import NamedTuple

NO_SPACE = 74
# A stamp tells a job's runs apart. It is the spec's version, and then the stamp of the files that it reads.
SCRIPT = """\
inputs() {{ cat in/out in/[0-9]*/out 2>/dev/null | tr '\\n' +; }}
stamp=$VERSION index=${{JOBFERRY_INDEX:-0}}
[ -z "$READS" ] || stamp=$stamp.$(inputs | cut -d, -f2)
entry="$JOBFERRY_NAME $stamp $index $JOBFERRY_ATTEMPT"
echo "start $entry ${{SETTING:-none}}" >>{ledger}
{pause}
set -- {codes}
shift $(((VERSION + index + JOBFERRY_ATTEMPT) % $#))
echo "$JOBFERRY_NAME,$stamp,$index,$JOBFERRY_ATTEMPT,$1" >out || set -- {no_space}
echo "end $entry $1 +${{READS:+$(inputs)}} $PWD" >>{ledger}
exit $1
"""


class Task(NamedTuple):
    name: str
    stamp: str
    index: int

    def output(self, attempt, code=0):
        """What that attempt writes to its file `out`."""
        return f"{self.name},{self.stamp},{self.index},{attempt},{code}"


class End(NamedTuple):
    code: int
    read: list
    """The line of each input file, as the command found it just before it ended."""
    folder: str
    size: int
    """That of the ledger once it had this line."""


class Upload(NamedTuple):
    content: str
    fate: str
    """new, replacing or refused."""
    size: int


class Ledger:
    def __init__(self, text):
        self.starts, self.ends = collections.defaultdict(list), {}
        """The attempts that started by task, and their ends by task and attempt."""
        self._start_sizes = {}
        self.settings = collections.defaultdict(set)
        """By name and stamp: the values from the ConfigMap that the run's commands got."""
        self.uploads, self._stamps = collections.defaultdict(list), collections.defaultdict(dict)
        size = 0
        for line in text.splitlines(keepends=True):
            size += len(line)
            kind, name, *words = line.split()
            if kind == "put":
                self.uploads[name].append(Upload("".join(words[1:]), words[0], size))
                continue
            task, attempt = Task(name, words[0], int(words[1])), int(words[2])
            if kind == "start":
                self.starts[task].append(attempt)
                self._start_sizes.setdefault((task, attempt), size)
                self.settings[name, task.stamp].add(words[3])
                self._stamps[name, int(task.stamp.partition(".")[0])][task.stamp] = None
            else:
                self.ends[task, attempt] = End(int(words[3]), words[4].split("+")[1:-1], words[5], size)

    def stamps(self, name, version):
        """Those of the runs of one version, oldest first."""
        return list(self._stamps.get((name, version), ())) or [str(version)]

    def had_started(self, task, attempt, size):
        return self._start_sizes.get((task, attempt), float("inf")) <= size

    def code(self, task, attempt, size=float("inf")):
        """None unless that attempt had ended when the ledger had this size."""
        end = self.ends.get((task, attempt))
        return end.code if end and end.size <= size else None
