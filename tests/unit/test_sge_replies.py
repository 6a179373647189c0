"""The parsers, on recordings of Grid Engine 8.1.9 and on damaged copies of them."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api.status import Reason
from jobferry.backends.scheduler.driver import Complaint, Cpus, ListedJob
from jobferry.backends.scheduler.sge import GridEngine
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Observation, Stage
from jobferry.transport.shell import Reply
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec, ending

SGE = GridEngine(backend_spec(type="sge"))
NOISE = st.lists(
    st.sampled_from(["", "Notice: 12 nodes of <rack 7> go down", "failed logins: 3", "</job_info>", "=" * 62])
).map(lambda lines: "".join(f"{line}\n" for line in lines))


def replies(recording, command, token=TOKEN):
    """What each run of the command answered, with every job named as one of ours."""
    text = (RECORDINGS / "sge" / f"{recording}.txt").read_text()
    text = re.sub(r"(<JB_name>|^jobname +)", rf"\1{token}-", text, flags=re.MULTILINE)
    found = []
    for run in re.split(r"^\w+\$ ", text, flags=re.MULTILINE)[1:]:
        line, status, rest = run.split("\n", 2)
        if re.fullmatch(command, line):
            out, _, errors = rest.removeprefix("--- stdout\n").partition("--- stderr\n")
            found.append(Reply(int(re.search(r"\d+", status)[0]), out, errors))
    assert found
    return found


def listing(text):
    return SGE.parse_listing({"qstat": Reply(0, text)}).entries


def history(text):
    return [entry.observation for entry in SGE.parse_history({"qacct": Reply(0, text)}).entries]


def qacct(recording, **changes):
    text = replies(recording, r"qacct -j \S+")[-1].out
    for name, value in changes.items():
        text = re.sub(rf"^{name} .*", f"{name} {value}", text, flags=re.MULTILINE)
    return f"{text}\nend of qacct\n"


QSTAT = replies("eqw", "qstat -xml")[0].out
CAUSE = replies("eqw", "qstat -j 8")[0].out
QHOST = replies("probe", "qhost .*")[0].out
ENDS = {
    "success": (None, 0, None),
    "smp": (None, 0, None),
    "suspend": (None, 0, None),
    "hold-release": (None, 0, None),
    "find-by-name": (None, 0, None),
    "requeue": (None, 0, None),
    "exit99": (None, 0, None),
    "eqw": (None, 0, None),
    "exit3": ("Error", 3, None),
    "exit100": ("Error", 100, None),
    "exit137": ("Error", 137, None),
    "oom": ("Error", 1, None),
    "sigsegv": ("Error", 139, "SIGSEGV"),
    "sigkill": ("Cancelled", 137, "SIGKILL"),
    "cancel-running": ("Cancelled", 137, "SIGKILL"),
    "walltime": ("DeadlineExceeded", 137, "SIGKILL"),
    "walltime-soft": ("DeadlineExceeded", 138, "SIGUSR1"),
    "oom-multiprocess": ("OOMKilled", 137, "SIGKILL"),
    "node-fail": ("NodeLost", 0, None),
}


@pytest.mark.parametrize("recording", ENDS)
def test_each_recorded_end(recording):
    (seen,) = history(qacct(recording))
    assert (seen.stage, (seen.reason, seen.exit_code, seen.signal)) == (Stage.ENDED, ENDS[recording])
    assert ending(seen)[0] != "Completed", "success takes the job's own record"


@pytest.mark.parametrize(
    ("failed", "category", "slots", "reason"),
    [
        (37, "-l h_rt=00:00:10,h_vmem=1G", 1, "DeadlineExceeded"),
        (37, "-l h_rt=3600,h_vmem=100M -pe smp 2", 2, "OOMKilled"),
        (37, "-l h_rt=3600", 1, "OOMKilled"),
        (37, "-l h_cpu=5,h_rt=3600", 1, "DeadlineExceeded"),
        (37, "-l h_vmem=100M -pe smp 4", 4, "DeadlineExceeded"),
        (37, "NONE", 1, "DeadlineExceeded"),
        (100, "-l h_rt=10", 1, "DeadlineExceeded"),
        (100, "-l h_vmem=200M", 1, "OOMKilled"),
        (100, "-l h_rt=11,h_vmem=1G", 1, "Cancelled"),
        (100, "-l arch=x -soft -l h_rt=1", 1, "Cancelled"),
    ],
)
def test_what_killed_a_job_of_10_seconds_and_232_megabytes(failed, category, slots, reason):
    text = qacct("oom-multiprocess", failed=failed, category=category, slots=slots, ru_wallclock="10s", cpu=6)
    assert [seen.reason for seen in history(text)] == [reason]


def test_a_job_that_runs_again_has_not_ended():
    assert history(qacct("success", failed="25  : rescheduling")) == []


def test_a_bad_record_hides_no_other():
    bad, good = history(qacct("success", exit_status="?") + qacct("exit3"))
    assert (bad.stage, bad.native_id, good.exit_code) == (Stage.UNKNOWN, None, 3)
    assert "failed 0 exit_status ?" in bad.native_state


@pytest.mark.parametrize("field", ["jobname", "jobnumber", "failed", "exit_status", "maxvmem"])
def test_a_whole_record_that_lacks_a_field_is_shown(field):
    (seen,) = history(qacct("exit3").replace(f"\n{field} ", "\nrenamed "))
    assert (seen.stage, seen.native_id) == (Stage.UNKNOWN, None)


def test_a_half_written_last_record_waits_for_its_rest():
    lines = qacct("exit3").partition("\nmaxvmem")[0].splitlines(keepends=True)
    for count in range(len(lines) + 1):
        assert history(qacct("success") + "".join(lines[:count]) + "\nend of qacct\n") == history(
            qacct("success")
        )


def later_release(**fields):
    """A record as Open Cluster Scheduler prints it. Univa's has the same fields, and no category either."""
    usual = {"jobname": f"{TOKEN}-a", "jobnumber": 7, "taskid": "undefined", "pe_taskid": "NONE", "slots": 2}
    usual |= {"submit_cmd_line": "qsub -soft -l h_rt=1 -hard -terse -l h_rt=00:01:00,h_vmem=1M job.sh"}
    usual |= {"failed": "100 : assumedly after job", "exit_status": 137, "ru_wallclock": 9, "maxvmem": 4096}
    lines = "".join(f"{name:35}{value:<20}\n" for name, value in (usual | fields).items())
    return f"{'=' * 62}\n{lines}\nend of qacct\n"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"failed": "44  : execd enforced h_rt limit", "deleted_by": "NONE"}, "DeadlineExceeded"),
        ({"failed": "45  : execd enforced h_cpu limit"}, "DeadlineExceeded"),
        ({"failed": "46  : execd enforced h_vmem limit"}, "OOMKilled"),
        ({"failed": "47  : execd enforced h_rss limit"}, "OOMKilled"),
        ({"failed": "52  : cgroups enforced memory limit", "deleted_by": "NONE"}, "OOMKilled"),
        ({"failed": "37  : qmaster enforced h_rt limit"}, "DeadlineExceeded"),
        ({}, "Cancelled"),
        ({"deleted_by": "NONE"}, "Cancelled"),
        ({"ru_wallclock": 59}, "DeadlineExceeded"),
        ({"ru_wallclock": 50, "wallclock": "60.412"}, "DeadlineExceeded"),
        ({"maxvmem": 2**21}, "OOMKilled"),
        ({"submit_cmd_line": "qsub -l h_rss=1M job.sh", "maxrss": 2**21}, "OOMKilled"),
        ({"deleted_by": "execd@n1", "ru_wallclock": 60}, "DeadlineExceeded"),
        ({"deleted_by": "execd@n1"}, "OOMKilled"),
        ({"deleted_by": "execd@n1", "submit_cmd_line": "qsub job.sh"}, "DeadlineExceeded"),
        ({"deleted_by": "alice@login", "ru_wallclock": 60}, "Cancelled"),
    ],
)
def test_what_killed_a_job_on_a_later_grid_engine(fields, reason):
    (seen,) = history(later_release(**fields))
    assert (seen.reason, seen.exit_code, seen.signal) == (reason, 137, "SIGKILL")


def test_a_parallel_jobs_task_does_not_speak_for_its_script():
    (seen,) = history(later_release(failed=0, exit_status=0) + later_release(pe_taskid="1.n2"))
    assert (seen.reason, seen.exit_code) == (None, 0)


def test_a_status_that_is_no_exit_code_is_still_an_end():
    (seen,) = history(later_release(failed="21  : in recognizing job", exit_status=2**32 - 1))
    assert (seen.reason, seen.exit_code) == ("NodeLost", None)


def test_accounting_that_is_behind_differs_from_none():
    for recording in ("unknown-id", "cancel-pending"):
        assert SGE.parse_history({"qacct": replies(recording, r"qacct -j \d+")[0]}).entries == []
    assert SGE.parse_history({"qacct": replies("qacct-before-flush", "qacct -j 1")[0]}) is None
    assert SGE.parse_history({"qacct": Reply(127)}) is None
    assert (
        SGE.parse_history({"qacct": Reply(1, "", "/c/accounting.jsonl: No such file or directory")}) is None
    )


@pytest.mark.parametrize(
    ("states", "stage", "reason"),
    [
        ("qw Rq", Stage.WAITING, "Queued"),
        ("hqw hRwq", Stage.WAITING, "Held"),
        ("r hr Rr", Stage.RUNNING, None),
        ("t Rt", Stage.WAITING, Reason.STARTING),
        ("s ts S tT RtS", Stage.SUSPENDED, None),
        ("dr dRt dS x", Stage.ENDING, None),
        ("Eqw EhRqw", Stage.ENDED, "Error"),
        ("z ERROR rX", Stage.UNKNOWN, None),
    ],
)
def test_the_states(states, stage, reason):
    for state in states.split():
        entry = listing(QSTAT.replace("<state>r<", f"<state>{state}<"))[0]
        assert (entry.observation.stage, entry.observation.reason) == (stage, reason)
        assert entry.needs_cancel == (stage is Stage.ENDED)


def test_an_empty_queue_differs_from_a_dead_qmaster():
    assert listing(replies("probe", "qstat -xml")[0].out) == []
    with pytest.raises(BackendError) as raised:
        SGE.parse_listing({"qstat": replies("controller-down", "qstat -xml")[0]})
    assert raised.value.reason is NotReadyReason.SCHEDULER_DOWN


def test_a_job_whose_record_is_damaged_is_not_gone():
    damaged = QSTAT.replace(f"{TOKEN}-walltime.job", "jfzzzzzzzzzzzz-a").replace(">12<", ">?<")
    stages = [(entry.token, entry.observation.stage) for entry in listing(damaged)]
    assert (len(stages), stages[-1]) == (9, ("jfzzzzzzzzzzzz", Stage.UNKNOWN))
    assert "<JB_job_number>?<" in listing(damaged)[-1].observation.native_state
    assert {entry.observation.stage for entry in listing(QSTAT.replace("JB_name", "name"))} == {Stage.UNKNOWN}


@pytest.mark.parametrize("label", ["error reason", "error_reason"])
def test_an_error_state_comes_with_its_cause(label):
    entries = listing(QSTAT)
    assert SGE.detail_steps(entries) == {"causes": "qstat -j 15,8"}
    explained = SGE.with_details(entries, {"causes": Reply(0, CAUSE.replace("error reason", label))})
    assert {
        entry.observation.native_id: entry.observation.detail for entry in explained if entry.needs_cancel
    } == {
        "15": "",
        "8": "error: can't chdir to /nonexistent: No such file or directory",
    }


def why_it_waits(native_id, text):
    waiting = ListedJob(TOKEN, Observation(stage=Stage.WAITING, native_id=native_id, reason=Reason.QUEUED))
    (entry,) = SGE.with_details([waiting], {"causes": Reply(0, text)})
    return entry.observation.reason, entry.observation.detail


def test_a_waiting_job_says_why_without_readings_that_change():
    text = replies("probe", "qstat -j .*")[0].out
    assert why_it_waits("2", text) == ("Queued", 'cannot run in PE "smp"')
    assert why_it_waits("8", text)[1].endswith('at host "localhost" because it offers only hl:arch')
    forced = """does not request globally 'forced' resource "h_rt\""""
    assert why_it_waits("3", f"job_number:  3\nscheduling info:  {forced}\n") == ("Unschedulable", forced)


def test_what_qsub_answers():
    def complaints(recording):
        return {SGE.complaint(reply.errors) for reply in replies(recording, "qsub .*") if reply.status}

    assert complaints("invalid-queue") == complaints("impossible-resources") == {Complaint.REJECTED}
    assert complaints("controller-down") == {Complaint.TRANSIENT}
    cap = "Unable to run job: job rejected: only 5 jobs are allowed per user (current job count: 5)"
    assert SGE.complaint(cap) is Complaint.THROTTLED
    assert SGE.submitted_ids(replies("walltime", "qsub .*")[0].out) == ["12"]
    assert SGE.submitted_ids('warning: no suitable queues\nYour job 7 ("a") has been submitted\n') == ["7"]


def of_array(command):
    """The arrays are named for position 10."""
    return replies("array", command, f"{TOKEN}.10")[0].out


TASKS, ENDED_TASKS = of_array("qstat -xml.*"), of_array("qacct .*") + "\nend of qacct\n"


def by_id(entries, what):
    return {one.observation.native_id: (one.token.removeprefix(TOKEN), what(one)) for one in entries}


def test_what_qsub_answers_for_an_array():
    assert SGE.submitted_ids(of_array("qsub .*")) == ["1"]
    assert SGE.submitted_ids('Your job-array 7.1-4:1 ("a") has been submitted\n') == ["7"]
    assert SGE.complaint(replies("array", "qsub .*75001.*")[0].errors) is Complaint.ARRAY_TOO_LARGE


def test_each_task_is_listed_by_itself():
    assert by_id(listing(TASKS), lambda one: one.observation.native_state) == {
        **{f"1.{task}": (f".{9 + task}", "r") for task in (2, 4, 7, 8, 10, 11)},
        **{f"2.{task}": (f".{9 + task}", "Eqw") for task in (1, 2, 3)},
        "1.5": (".14", "qw"),
        "1.9": (".18", "hqw"),
    }


def test_each_task_has_its_own_end():
    entries = SGE.parse_history({"qacct": Reply(0, ENDED_TASKS)}).entries
    ends = by_id(entries, lambda one: one.observation.reason)
    assert ends == {"1.1": (".10", "Error"), "1.3": (".12", "Cancelled")}
    for damage in ("taskid ?", ""):
        assert {seen.stage for seen in history(re.sub("taskid .*", damage, ENDED_TASKS))} == {Stage.UNKNOWN}


def test_an_array_is_asked_about_once_and_each_task_gets_its_own_cause():
    entries = listing(TASKS)
    assert SGE.detail_steps(entries) == {"causes": "qstat -j 2,1"}
    causes = re.sub(r"(error reason +(\d):.*error:).*", r"\1 of \2", of_array("qstat -j .*"))
    explained = SGE.with_details(entries, {"causes": Reply(0, causes)})
    assert [one.observation.detail for one in explained if one.needs_cancel] == [
        f"error: of {n}" for n in "123"
    ]


@pytest.mark.parametrize(
    ("text", "tasks"), [("3,4", [3, 4]), ("1,4-8:2", [1, 4, 6, 8]), ("1-999999999:1", range(1, 1001))]
)
def test_ranges_of_tasks_are_expanded_within_bounds(text, tasks):
    found = [one.observation.native_id for one in listing(TASKS.replace("1-3:1", text)) if one.needs_cancel]
    assert found == [f"2.{task}" for task in tasks]


@pytest.mark.parametrize("text", ["", "0", "1-", "1-3", "3-1:1", "1-3:0", "1,x", "1<", "1</tasks><tasks>2"])
def test_a_damaged_range_keeps_the_whole_batch_from_counting_as_gone(text):
    *others, last = listing(TASKS.replace("1-3:1", text))
    assert others == [one for one in listing(TASKS) if not one.needs_cancel]
    assert (last.token, last.observation.stage) == (TOKEN, Stage.UNKNOWN)


def test_the_probe():
    driver = GridEngine(SGE.spec)
    probe = {"version": replies("probe", "qstat -help.*")[0], "complexes": replies("probe", "qconf.*")[0]}
    assert driver.parse_probe(probe).version == "SGE 8.1.9"
    assert driver.consumables == {"gpu": "YES", "h_vmem": "NO", "mem_free": "NO", "mf": "NO"}
    with pytest.raises(BackendError, match="qconf failed"):
        driver.parse_probe(probe | {"complexes": replies("controller-down", "qstat")[0]})


def capacity(text):
    return SGE.parse_capacity({"qhost": Reply(0, text)})


def test_capacity_counts_shared_cpus_once_and_closed_queues_not_at_all():
    busy = re.sub(r"(slots_used'>)\d+", r"\g<1>3", QHOST)
    assert capacity(busy) == Cpus(total=64, free=61)
    assert capacity(re.sub("<queue .*</queue>", r"\g<0>\g<0>", busy, flags=re.DOTALL)) == Cpus(64, 58)
    assert capacity(busy.replace("state_string'>", "state_string'>au")) == Cpus(total=0, free=0)


@given(st.integers(0, len(QSTAT.rstrip()) - 1))
def test_a_truncated_listing_is_a_failed_poll(length):
    with pytest.raises(BackendError):
        listing(QSTAT[:length])


@given(st.sampled_from(list(ENDS)), st.data())
def test_a_truncated_history_gives_no_other_end(recording, data):
    text = qacct(recording)
    assert history(text[: data.draw(st.integers(0, len(text)))]) in ([], history(text))


@given(st.integers(0, len(QHOST)), st.integers(0, len(CAUSE)))
def test_truncated_capacity_and_causes_are_whole_or_absent(hosts, cause):
    assert capacity(QHOST[:hosts]) in (None, capacity(QHOST))
    entries = listing(QSTAT)
    whole, cut = (SGE.with_details(entries, {"causes": Reply(0, text)}) for text in (CAUSE, CAUSE[:cause]))
    assert cut in (entries, whole)


@given(NOISE, NOISE, st.sampled_from(list(ENDS)))
def test_a_wrappers_lines_change_nothing(before, after, recording):
    assert listing(before + QSTAT + after) == listing(QSTAT)
    assert capacity(before + QHOST + after) == capacity(QHOST)
    assert SGE.submitted_ids(f"{before}12\n{after}") == ["12"]
    records, end, _ = qacct(recording).partition("end of qacct\n")
    assert history(before + records + after + end) == history(records + end)


@given(st.randoms())
def test_the_order_of_jobs_and_of_their_fields_changes_nothing(random):
    record = re.compile("(?s)<job_list.*?</job_list>")
    jobs = [found.splitlines() for found in record.findall(QSTAT)]
    shuffled = ["\n".join([first, *random.sample(rest, len(rest)), last]) for first, *rest, last in jobs]
    random.shuffle(shuffled)
    assert set(listing(record.sub(lambda _: shuffled.pop(), QSTAT))) == set(listing(QSTAT))


@given(st.permutations(["success", "exit3", "walltime", "oom-multiprocess", "cancel-running"]))
def test_reordered_history_gives_each_job_its_own_end(recordings):
    assert history("".join(map(qacct, recordings))) == [history(qacct(name))[0] for name in recordings]


def test_no_recorded_answer_is_garbled():
    found = []
    for path in (RECORDINGS / "sge").glob("*.txt"):
        for reply in replies(path.stem, ".*"):
            if "<queue_info" in reply.out:
                found += listing(reply.out)
            elif "\njobname " in reply.out:
                found += SGE.parse_history({"qacct": Reply(0, f"{reply.out}\nend of qacct\n")}).entries
    assert found
    assert [entry for entry in found if not entry.observation.native_id] == []
