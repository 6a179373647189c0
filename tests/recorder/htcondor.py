from shlex import quote

from jobferry.backends.scheduler.htcondor import HTCondor
from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.harness.waiting import eventually
from tests.recorder.commands import ask, questions
from tests.recorder.names import token
from tests.servers.htcondor import Pool
from tests.unit.builders import backend_spec

JOBS = {
    "success": ("true", ""),
    "three": ("exit 3", ""),
    "signal": ("ulimit -c 0; kill -SEGV 0", ""),
    "running": ("exec sleep 600", ""),
    "cancelled": ("exec sleep 600", ""),
    "held": ("true", "hold = true"),
    "late": ("exec sleep 600", "allowed_job_duration = 1"),
}


def _submit(case):
    script, more = JOBS[case]
    lines = ["executable = /bin/sh", "transfer_executable = false", "should_transfer_files = NO", more]
    lines += [f"arguments = \"-c '{script}'\"", f"batch_name = {token(case)}-job", "queue"]
    return f"printf '%s\\n' {' '.join(map(quote, lines))} | condor_submit -terse"


def record(directory, version):
    driver = HTCondor(backend_spec(type="htcondor"))
    with Pool(directory, version) as pool, Sshd(directory, env=pool.env) as sshd:
        login = Login.of(sshd)
        refused = "printf '%s\\n' 'executable = /bin/sh' 'rank = 1 +' queue | condor_submit -terse"
        submitted = ask(login, driver, {case: _submit(case) for case in JOBS} | {"refused": refused})
        ids = {case: submitted[case][1].split()[0] for case in JOBS}

        def settled(*states):
            def found():
                return sorted(login.sh("condor_q -af JobStatus 'isUndefined(RemoteHost)'").splitlines())

            eventually(
                lambda: found() == list(states),
                what=lambda: login.sh("condor_q -af JobBatchName JobStatus HoldReason"),
            )

        settled("2 false", "2 false", "5 true", "5 true")
        login.sh(f"condor_rm {ids['cancelled']}")
        settled("2 false", "5 true", "5 true")
        answers = {call: ask(login, driver, steps) for call, steps in questions(driver, ids.values()).items()}
        return {f"htcondor-{version}": answers | {"submit": submitted}}
