"""Each fault lasts a few seconds, mends what it broke, and says whether it met a live job."""

import contextlib
import os
import re
import shutil
import signal
import time

from jobferry.sandbox import commands
from tests.soak.plans import Planned

ON_CONTROL, ON_SITE = {}, {}
HARMFUL = ("node dies", "folder full", "folder read only")
"""These excuse many jobs from ending as planned, so they stop once they have been tried enough."""
CLUSTER_LOST, MOST_LOSSES = "cluster lost", 2
"""Each loss costs as much as all jobs so far, which are made again."""
_SUBMIT_TIMEOUT = """\
if [ -e job.sh ]; then
    rm $here/${{0##*/}}.fault; hit
    {landing}
    echo '{words}' >&2; exit 1
fi"""
# NFS can take a while to show a file that another machine has made.
_SLOW_FILES = """\
if [ "$1 $2 $3" = '-c 8192 /dev/null' ] && [ "$(find exit -newermt '-4 sec' 2>/dev/null)" ]; then
    hit; exit 0
fi"""


def fault(table):
    return lambda function: table.setdefault(function.__name__.replace("_", " "), function)


def job_in(name):
    """The job that a name in the scheduler stands for."""
    return name.partition("_")[0]


def soon(check, seconds=15):
    deadline = time.monotonic() + seconds
    while not (value := check()) and time.monotonic() < deadline:
        time.sleep(0.1)
    return bool(value)


def a_while(soak, site=None, *, outage=False):
    """Whether there were live jobs in it. A third of the outages outlast accountingDelay."""
    live = soak.jobs.live(site and site.name)
    long = outage and soak.long_outages and soak.random.random() < 1 / 3
    time.sleep(soak.random.uniform(1, 4) + long * soak.accounting_delay)
    return bool(live)


@fault(ON_CONTROL)
def operator_killed(soak):
    soak.operator.kill()
    hit = bool(soak.jobs.live())
    soak.start(soak.operator)
    return hit


@contextlib.contextmanager
def _paused(soak):
    soak.operator.process.send_signal(signal.SIGSTOP)
    yield
    soak.operator.process.send_signal(signal.SIGCONT)


@fault(ON_CONTROL)
def operator_paused(soak):
    with _paused(soak):
        return a_while(soak, outage=True)


@fault(ON_CONTROL)
def two_operators_without_a_lease(soak):
    soak.start(soak.twin)
    hit = a_while(soak) | a_while(soak) | a_while(soak)
    soak.twin.kill()
    return hit


def _restart_api_server(soak):
    server = soak.kubernetes.cluster.control_plane.daemons["kube-apiserver"]
    server.kill()
    server.start()


@fault(ON_CONTROL)
def api_server_restarted(soak):
    hit = bool(soak.jobs.live())
    _restart_api_server(soak)
    return hit


@fault(ON_CONTROL)
def watch_expired(soak):
    """A new API server has no history, so it answers 410 to a watch that is behind."""
    before = soak.operator.output().count("has expired")
    soak.kubernetes.relay.refusing = True
    soak.kubernetes.relay.cut()
    soak.jobs.create(soak.sites[0])
    _restart_api_server(soak)
    soak.kubernetes.relay.refusing = False
    return soon(lambda: soak.operator.output().count("has expired") > before, 30)


@fault(ON_CONTROL)
def reply_to_a_write_lost(soak):
    # The link is encrypted, but only a status makes a request this long.
    soak.kubernetes.relay.fatal = lambda request, _: 0 if 1800 < len(request) < 8000 else None
    hit = soon(lambda: soak.kubernetes.relay.fatal is None)
    soak.kubernetes.relay.fatal = None
    return hit


@fault(ON_CONTROL)
def cluster_lost(soak):
    """etcd, the node and the operator go. The same manifests come to a new cluster, hours later."""
    soak.operator.kill()
    hit = bool(soak.jobs.live())

    def rebuild():
        soak.build_cluster()
        for site in soak.sites:
            for beat in [*site.work_root.glob("backends/*"), *site.work_root.glob("annex/backends/*")]:
                began = int(beat.read_text().split()[0]) - 2 * 3600
                # In place, since the disk may be full.
                with beat.open("r+") as file:
                    file.write(str(began))
        soak.add_backends()
        soak.start(soak.operator)
        return soak.kubernetes.namespace

    soak.jobs.move(rebuild)
    return hit


@contextlib.contextmanager
def refusing_uploads(soak, concerns=lambda name: True):
    refused = []

    def refuses(name):
        if concerns(name):
            refused.append(name)
            soak.jobs.harm([name], "upload refused")
        return concerns(name)

    soak.store.refuses = refuses
    yield refused
    soak.store.refuses = lambda name: False


@fault(ON_CONTROL)
def store_refuses_uploads(soak):
    with refusing_uploads(soak) as refused:
        soak.jobs.create_all(Planned(soak.sites[0].name, role="leaf", deletion_policy="Delete", ttl=0))
        return soon(lambda: refused)


@fault(ON_SITE)
def ssh_cut_in_a_command(soak, site):
    with site.injected([site.target.submit_command], "[ ! -e job.sh ] || { hit; sleep 0.5; }") as hit:
        soak.jobs.create(site)
        if soon(hit):
            site.relay.cut()
        return hit()


@fault(ON_SITE)
def ssh_cut_in_a_reply(soak, site):
    site.relay.fatal = lambda _, reply: len(reply) // 2 if len(reply) > 250 else None
    hit = soon(lambda: site.relay.fatal is None)
    site.relay.fatal = None
    return hit and bool(soak.jobs.live(site.name))


@fault(ON_SITE)
def sshd_refuses_logins(soak, site):
    site.target.sshd.daemon.stop()
    site.relay.cut()
    hit = a_while(soak, site, outage=True)
    site.target.sshd.daemon.start()
    return hit


def _submit_times_out(soak, site, landing):
    lines = _SUBMIT_TIMEOUT.format(landing=landing, words=site.timeout_words)
    with site.injected([site.target.submit_command], lines) as hit:
        soak.jobs.create_all(Planned(site.name, codes=(soak.random.choice([0, 3]),)))
        return soon(hit)


@fault(ON_SITE)
def submit_times_out_and_lands(soak, site):
    return _submit_times_out(soak, site, '"$real" "$@" >/dev/null 2>&1')


@fault(ON_SITE)
def submit_times_out_and_lands_late(soak, site):
    """Around the time of its successor, or after it."""
    seconds = soak.accounting_delay + soak.random.randint(*soak.lateness)
    soak.quiet_after = max(soak.quiet_after, time.monotonic() + seconds + 20)
    late = f"""(trap '' HUP; sleep {seconds}; "$real" "$@") </dev/null >/dev/null 2>&1 &"""
    return _submit_times_out(soak, site, late)


@fault(ON_SITE)
def submit_times_out_and_never_lands(soak, site):
    return _submit_times_out(soak, site, ":")


@fault(ON_SITE)
def scheduler_down(soak, site):
    site.target.scheduler.stop()
    hit = a_while(soak, site, outage=True)
    site.target.scheduler.start()
    return hit


@fault(ON_SITE)
def accounting_down(soak, site):
    with site.accounting_down():
        return a_while(soak, site, outage=True)


@fault(ON_SITE)
def empty_listing(soak, site):
    with site.injected([site.listing], f'hit; echo "{site.empty_listing}"; exit 0') as hit:
        return soon(hit) and a_while(soak, site)


def _forgetful(soak, site, edit):
    """The listing is edited where it shows ended jobs, and it counts once accounting is asked in vain."""
    lines = f"""[ ${{0##*/}} = {site.listing} ] || {{ hit; exit 0; }}
said=$("$real" "$@") || exit; printf '%s\\n' "$said" | sed -E '/COMPLETED|FAILED/{edit}'; exit"""
    with site.injected([site.listing, site.history], lines) as hit:
        return soon(hit) and a_while(soak, site)


@fault(ON_SITE)
def records_purged(soak, site):
    return _forgetful(soak, site, "d")


@fault(ON_SITE)
def ids_reused(soak, site):
    """A stranger's running job has the id of each that has ended."""
    return site.name == "slurm" and _forgetful(soak, site, "s/[|][^|]*[|][A-Z]*[|]/|theirs|RUNNING|/")


@contextlib.contextmanager
def _harming(soak, site, name, spared="no queue"):
    """Any job that is live at its start or its end, or whose command starts in it, may rightly fail."""
    before, count, size = soak.jobs.live(site.name), len(soak.jobs.plans), soak.jobs.ledger.stat().st_size
    yield
    started = [line.split()[1] for line in soak.jobs.ledger.read_text()[size:].splitlines()]
    names = [*before, *list(soak.jobs.plans)[count:], *started, *soak.jobs.live(site.name)]
    plans = {job: soak.jobs.plans[job] for job in names}
    soak.jobs.harm(
        [job for job, plan in plans.items() if plan.site == site.name and plan.queue != spared], name
    )


def _on_the_weak_node(site):
    return soon(lambda: [line for line in site.running() if not line.endswith(" node1")])


@fault(ON_SITE)
def node_dies(soak, site):
    if not _on_the_weak_node(site):
        return False
    with _harming(soak, site, "node dies", spared="main"), site.node_dead():
        return a_while(soak, site)


@fault(ON_SITE)
def preemption(soak, site):
    if not (site.name.startswith("slurm") and _on_the_weak_node(site)):
        return False
    with _harming(soak, site, "preemption", spared="main"):
        site.run("sbatch", "--wait", "-p", "urgent", "-c", "64", "-o", os.devnull, "-D", "/", "--wrap=true")
    return True


@fault(ON_SITE)
def requeue_by_an_admin(soak, site):
    if not soon(site.running) or not (running := site.running()):
        return False
    number, name, _ = soak.random.choice(running).split()
    soak.jobs.harm([job_in(name)], "requeue")
    return site.requeue(number)


def _packed(soak, site, pause, queue=None):
    """Make a packed array whose sixth task does this first, and return its name."""
    plan = Planned(
        site.name, queue=queue, tasks=12, pack={"slots": 2}, pause=f'[ "$index" != 5 ] || {{ {pause}; }}'
    )
    return soak.jobs.create_all(plan)[0]


def _reaches_the_sixth(soak, name):
    return soon(lambda: re.search(rf"^start {name} \S+ 5 ", soak.jobs.ledger.read_text(), re.MULTILINE), 60)


@fault(ON_SITE)
def worker_killed(soak, site):
    """The slot's parent is the worker."""
    name = _packed(soak, site, "kill -s KILL $(awk '/^PPid/ { print $2 }' /proc/$PPID/status) $PPID $$")
    soak.jobs.harm([name], "worker killed")
    return _reaches_the_sixth(soak, name)


@fault(ON_SITE)
def worker_preempted(soak, site):
    if site.name != "slurm":
        return False
    return _reaches_the_sixth(soak, _packed(soak, site, "sleep 8", "spare")) and preemption(soak, site)


@fault(ON_SITE)
def worker_doubled(soak, site):
    lines = '[ ! -e worker ] || { hit; "$real" "$@" >/dev/null 2>&1; }'
    with site.injected([site.target.submit_command], lines) as hit:
        _packed(soak, site, ":")
        return soon(hit)


@fault(ON_SITE)
def folder_full(soak, site):
    with _harming(soak, site, "full"):
        used = shutil.disk_usage(site.disk).used
        commands.output(["mount", "-o", f"remount,size={used + 2**20}", site.disk])
        with contextlib.suppress(OSError):
            (site.disk / "filler").write_bytes(bytes(2**22))
        hit = a_while(soak, site)
        commands.output(["mount", "-o", f"remount,{site.folder_size}", site.disk])
        (site.disk / "filler").unlink(missing_ok=True)
    return hit


@fault(ON_SITE)
def folder_read_only(soak, site):
    with _harming(soak, site, "read-only"):
        commands.run(["find", site.work_root, "-type", "d", "-exec", "chmod", "u-w", "{}", "+"])
        hit = a_while(soak, site)
        commands.run(["find", site.work_root, "-type", "d", "-exec", "chmod", "u+w", "{}", "+"])
    return hit


@fault(ON_SITE)
def folder_slow_to_show_files(soak, site):
    with site.injected(["head"], _SLOW_FILES) as hit:
        return soon(hit) and a_while(soak, site)


@fault(ON_SITE)
def folder_purged(soak, site):
    """As a purge of old files does, it takes the folders of jobs that have been in the scheduler a while."""
    statuses = {name: soak.jobs.status(name) for name in soak.jobs.live(site.name)}
    places = {
        name: one["attempt"]["placement"]
        for name, one in statuses.items()
        if {"nativeId", "attempt"} <= one.keys()
    }
    folders = {name: place["folder"] for name, place in places.items() if "folder" in place}
    for name in (victims := soak.random.sample(list(folders), min(4, len(folders)))):
        soak.jobs.harm([name], "purged")
        shutil.rmtree(folders[name], ignore_errors=True)
    time.sleep(1)
    return bool(victims)


@fault(ON_SITE)
def clock_an_hour_off(soak, site):
    shifted = (
        f"""[ "$1" != +%s ] || {{ hit; echo $(($("$real" +%s) {soak.random.choice("+-")} 3600)); exit; }}"""
    )
    with site.injected(["date"], shifted) as hit:
        return soon(hit) and a_while(soak, site)
