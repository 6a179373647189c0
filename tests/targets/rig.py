"""The means to disturb a batch system, and to count what it is asked, with no more than a user's login."""

import contextlib
import itertools
import re
from shlex import quote

from tests.harness.waiting import eventually

_SHIM = """\
#!/bin/sh
here={folder}
printf '%s\\n' "$(echo {name} "$@" | tr '\\n' ' ' | cut -c 1-200)" >>$here/calls
[ ! -e job.sh ] || [ {name} != {submit} ] || echo >>$here/submissions
case "{name} $*" in scancel* | qdel* | bkill* | condor_rm* | *' cancel '*)
    [ ! -e $here/refused ] || {{ echo >>$here/refused; echo Permission denied >&2; exit 1; }} ;;
esac
[ ! -e $here/{name}.fault ] || . $here/{name}.fault
exec "$real" "$@"
"""


class Shims:
    """Wrappers around the scheduler's commands, as sites have them. They count calls and inject faults."""

    def __init__(self, target):
        self._login = target.login
        self.folder = target.folder()
        self.setup = f"PATH={self.folder}:$PATH"
        lines = [f"cd {self.folder} && touch calls submissions || exit"]
        for name in target.commands:
            head, _, body = _SHIM.format(
                folder=self.folder, name=name, submit=target.submit_command
            ).partition("\n")
            real = f"\"real='$(command -v {name} || echo /nowhere/{name})'\""
            lines.append(f"printf '%s\\n' '{head}' {real} {quote(body)} >{name} && chmod +x {name} || exit")
        self._login.sh("\n".join(lines))

    def inject(self, commands, lines):
        """Shell lines to run before one command or several. They see $real and $here."""
        write = f"printf %s {quote(lines)} >{self.folder}/new && mv {self.folder}/new"
        self._login.sh(" && ".join(f"{write} {path}" for path in self._faults(commands)))

    def inject_once(self, command, lines):
        self.inject(command, f"rm $here/{command}.fault\n{lines}")

    def mend(self, commands):
        self._login.sh(f"rm -f {' '.join(self._faults(commands))}")

    def log(self):
        return self._login.read(f"{self.folder}/calls").splitlines()

    def calls(self):
        return [line.split()[0] for line in self.log()]

    def submissions(self):
        return len(self._login.read(f"{self.folder}/submissions"))

    def _faults(self, commands):
        return [
            f"{self.folder}/{name}.fault" for name in ([commands] if isinstance(commands, str) else commands)
        ]


class SiteRig:
    def __init__(self, target, namespace, **spec):
        self._target, self._shims = target, target.shims()
        self.backend = target.backend(namespace, setup=self._shims.setup, **spec)
        self.backend.shows("Ready")

    @contextlib.contextmanager
    def outage(self):
        scheduler, commands = self._target.scheduler, self._target.commands
        if scheduler:
            scheduler.stop()
        else:
            self._shims.inject(commands, "echo Connection refused >&2; exit 1")
        try:
            self.backend.shows("SchedulerDown")
            yield
        finally:
            self._shims.mend(commands)
            if scheduler:
                scheduler.start()

    def forget(self, job_status):
        """From now on, the job's id belongs to a job of another name."""
        rename = f"sed s/{job_status['attempt']['token']}/someone-elses0/g"
        self._shims.inject(self._target.commands, _filtered(rename))

    def garble_answers(self):
        self._shims.inject(self._target.commands, "echo 'Maintenance <until> 5 {pm'; exit 0")
        # The first poll to fail may have had part of a real answer.
        self.backend.until(lambda status: "Maintenance" in status["conditions"][0]["message"])
        self.backend.shows("UnreadableReply")

    def change_rows(self):
        """Each job's row gets a form that the driver does not know, as it can in a new release."""
        self._shims.inject(self._target.commands, _filtered(f"sed -E {quote(self._target.row_change)}"))

    def break_listing(self):
        """The command that lists jobs fails, and all the others work."""
        is_listing = f'echo "${{0##*/}} $* " | grep -qE {quote(self._target.listing)}'
        # The submit command keeps any fault of its own.
        commands = set(self._target.commands) - {self._target.submit_command} or self._target.commands
        self._shims.inject(commands, f"if {is_listing}; then echo Out of order >&2; exit 1; fi")

    @contextlib.contextmanager
    def refusing_cancels(self):
        """Gives a function that counts the cancels which have failed."""
        switch = f"{self._shims.folder}/refused"
        self._target.login.sh(f"touch {switch}")
        yield lambda: len(self._target.login.read(switch))
        self._target.login.sh(f"rm {switch}")

    def refuse(self, words):
        """As a site's own plugin or wrapper does."""
        self._shims.inject(
            self._target.submit_command, f"if [ -e job.sh ]; then echo {quote(words)} >&2; exit 1; fi"
        )

    def pad_answers(self):
        """As the wrappers of sites do."""
        notice = "echo 'Notice: 12 nodes of <rack 7> go down on 2031-01-05 {ticket 4711}'"
        self._shims.inject(self._target.commands, _filtered(f"{{ {notice}; cat; {notice}; }}"))

    def mend(self):
        self._shims.mend(self._target.commands)

    def with_lost_answer(self, create):
        """The job's submission lands, but the operator does not hear so."""
        name = self._target.submit_command
        lose = f'rm $here/{name}.fault; "$real" "$@" >/dev/null 2>&1; echo Something broke; exit 1'
        self._shims.inject(name, f"if [ -e job.sh ]; then {lose}; fi")
        return create()

    def submissions(self):
        return self._shims.submissions()

    def calls_per_poll(self):
        """The fewest scheduler calls in any of the next few polls, which leaves out those for capacity."""
        start = len(self._shims.log())

        def polls():
            calls = self._shims.log()[start:]
            starts = [index for index, call in enumerate(calls) if re.search(self._target.listing, call)]
            return len(starts) > 4 and starts

        return min(after - before for before, after in itertools.pairwise(eventually(polls)))


def _filtered(command):
    return f'"$real" "$@" >$here/out.$$; code=$?; {command} <$here/out.$$; rm $here/out.$$; exit $code'
