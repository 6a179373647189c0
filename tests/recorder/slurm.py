from jobferry.backends.scheduler.slurm import Slurm
from jobferry.backends.service.slurmrest import replies
from jobferry.sandbox.sshd import Sshd
from tests.harness.login import Login
from tests.harness.waiting import eventually
from tests.recorder.commands import ask, questions
from tests.recorder.names import token
from tests.servers.slurm import SlurmWithRest
from tests.unit.builders import backend_spec

JOBS = {
    "success": "--wrap=true",
    "three": "--wrap='exit 3'",
    "high": "--wrap='exit 137'",
    "signal": "--wrap='kill -SEGV $$'",
    "memory": "--mem=30M --wrap='exec dd if=/dev/zero of=/dev/null bs=300M count=1'",
    "running": "--wrap='sleep 600'",
    "cancelled": "--wrap='exec sleep 600'",
    "held": "--hold --wrap=true",
    "long": "--partition=short --time=60 --wrap=true",
    "array": "--hold --array=0-2 --wrap=true",
}


def record(directory, version):
    driver = Slurm(backend_spec())
    with SlurmWithRest(directory, version, accounting=True) as slurm, Sshd(directory, env=slurm.env) as sshd:
        login = Login.of(sshd)
        names = {case: token(case) + (".0-job" if case == "array" else "-job") for case in JOBS}
        submit = {case: f"sbatch --parsable -o /dev/null -J {names[case]} {JOBS[case]}" for case in JOBS}
        submitted = ask(login, driver, submit | {"refused": "sbatch --partition=nowhere --wrap=true"})
        ids = {case: submitted[case][1].strip() for case in JOBS}
        eventually(
            lambda: {*login.sh("squeue -h -t R,CG -o %i").split()} == {ids["running"], ids["cancelled"]}
        )
        login.sh(f"scancel {ids['cancelled']} {ids['array']}")
        eventually(lambda: len(login.sh("squeue -h -t all -o %T | grep -E 'ING$'").split()) == 3)
        eventually(
            lambda: login.sh(f"sacct -X -n -o State -j {','.join(ids.values())}").count("CANCELLED") == 2
        )
        eventually(lambda: "PartitionTimeLimit" in login.sh("squeue -h -o %r"))
        answers = {call: ask(login, driver, steps) for call, steps in questions(driver, ids.values()).items()}
        return {f"slurm-{version}": answers | {"submit": submitted}} | _rest(slurm)


def _rest(slurm):
    get = slurm.get
    return {
        f"slurmrest-{slurm.version}-v{api}": {
            "ping": get(f"/slurm/v0.0.{api}/ping"),
            "jobs": get(f"/slurm/v0.0.{api}/jobs" + "?flags=ALL" * (api >= replies.FIRST_WITH_FLAGS)),
            "history": get(f"/slurmdb/v0.0.{api}/jobs?start_time=now-600&skip_steps=true"),
            "nodes": get(f"/slurm/v0.0.{api}/nodes"),
        }
        for api in slurm.api_versions()
    }
