import json
import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.backends.scheduler.driver import Complaint, Cpus
from jobferry.backends.scheduler.lsf import Lsf, json_form, states
from jobferry.backends.scheduler.lsf.flavour import Flavour
from jobferry.errors import BackendError, NotReadyReason
from jobferry.lifecycle.evidence import Claim, Record, Stage
from jobferry.transport.shell import Reply
from tests.unit.builders import RECORDINGS, TOKEN, backend_spec, ending

FOLDER = RECORDINGS / "lsf"
END = "\nend of bjobs\n"
IBM_LSID = "IBM Spectrum LSF Standard 10.1.0.13, Apr 15 2022\n\nMy cluster name is a\n"


def lsf(product, *release, **spec):
    driver = Lsf(backend_spec(type="lsf", **spec))
    driver.flavour = Flavour(product=product, release=release)
    return driver


IBM, OLD, VOLCLAVA = lsf("lsf", 10, 1, 0, 13), lsf("lsf", 9, 1), lsf("volclava", 2, 2)


def runs(recording, command):
    """What each command that matches answered, with a token put into every job's name."""
    found = re.findall(
        r"^\$ ([^\n]*)\n\[exit (-?\d+)\]\n--- stdout\n(.*?)--- stderr\n(.*?)--- end\n",
        (FOLDER / f"{recording}.txt").read_text(),
        re.MULTILINE | re.DOTALL,
    )
    head = re.compile(r"^(Job <[^>]*>, )(?:Job Name <(.*?)>, )?", re.MULTILINE)
    return [
        Reply(int(status), head.sub(rf"\1Job Name <{TOKEN}-\2>, ", out), errors)
        for line, status, out, errors in found
        if re.search(command, line)
    ]


def queue(text, driver=IBM):
    return driver.parse_listing({"bjobs": Reply(0, text)}).entries


def history(text):
    return VOLCLAVA.parse_history({"ids": Reply(0, text)}).entries


def bjobs_saw(recording):
    replies = runs(recording, "bjobs -(l|UF)")
    return [entry.observation for reply in replies for entry in queue(reply.out + END, VOLCLAVA)]


def bhist_saw(recording):
    return [entry.observation for reply in runs(recording, "bhist") for entry in history(reply.out)]


def document(*records):
    blank = dict.fromkeys(json_form.FIELDS.upper().split(), "") | {"JOBID": "7"}
    records = [blank | {"JOB_NAME": f"{TOKEN}-align"} | record for record in records]
    return json.dumps({"COMMAND": "bjobs", "JOBS": len(records), "RECORDS": records}, indent=2)


def seen_as(state, **fields):
    return queue(document({"STAT": state, **fields}))[0].observation


def outcome(seen, **record):
    return ending(replace(seen, claim=Claim.HELD, record=Record(**record) if record else None))


@pytest.mark.parametrize(
    ("recording", "record", "expected"),
    [
        ("success", {"exit_code": 0}, ("Completed", 0)),
        ("success", {}, ("Lost", 255)),
        ("exit3", {}, ("Error", 3)),
        ("exit137", {}, ("Error", 137)),
        ("signal-kill", {}, ("Error", 137)),
        ("command-not-found", {}, ("Error", 127)),
        ("signal-to-job-shell", {}, ("Lost", 255)),
        ("pending-then-cancel", {}, ("Cancelled", 255)),
        ("running-then-cancel", {"exit_code": 130, "interrupted_by": "SIGINT"}, ("Cancelled", 130)),
        ("cancel-job-traps-and-exits-0", {"exit_code": 0, "interrupted_by": "SIGINT"}, ("Cancelled", 255)),
    ],
)
def test_bjobs_and_bhist_lead_to_the_same_outcome(recording, record, expected):
    for seen in (bjobs_saw(recording)[-1], bhist_saw(recording)[-1]):
        assert outcome(seen, **record)[:2] == expected


def test_without_term_reasons_the_peak_shows_a_memory_kill_and_the_record_a_time_limit():
    assert outcome(bjobs_saw("memory")[0]) == ("OOMKilled", 130, None)
    (within,) = queue(runs("memory", "bjobs -l")[0].out.replace("312 Mbytes", "49 Mbytes") + END, VOLCLAVA)
    assert outcome(within.observation) == ("Error", 130, None)
    for (seen,) in (bjobs_saw("walltime"), bhist_saw("walltime")):
        assert (seen.exit_code, seen.hides_kill_reason) == (140, True)


def test_bhist_shows_that_a_job_which_ignored_its_signals_was_cancelled():
    (listed,), (bhist,) = (runs("cancel-job-ignores-signals", command) for command in ("bjobs", "bhist"))
    entries = queue(listed.out + END, VOLCLAVA)
    assert VOLCLAVA.detail_steps(entries * 2) == {"bhist": "jf_lsf bhist -l 1 1"}
    assert OLD.detail_steps(entries) == {}
    (entry,) = VOLCLAVA.with_details(entries, {"bhist": bhist})
    assert outcome(entry.observation) == ("Cancelled", 137, "SIGKILL")
    for useless in (Reply(255, "", "LIM is down"), Reply(0, bhist.out.replace(TOKEN, "other"))):
        assert VOLCLAVA.with_details(entries, {"bhist": useless}) == entries


def test_a_job_that_has_not_ended_has_its_stage_and_lsfs_reason():
    unended = [*bjobs_saw("hold-suspend-resume")[:2], bjobs_saw("pending-then-cancel")[0]]
    assert [(seen.stage, seen.reason, seen.detail) for seen in unended] == [
        (Stage.WAITING, "Held", "The job was suspended by the user while pending: 1 host"),
        (Stage.SUSPENDED, None, "The job was suspended by user"),
        (Stage.WAITING, "Queued", "Job's resource requirements not satisfied: 1 host"),
    ]
    running = bjobs_saw("running-then-cancel")[0]
    assert (running.stage, running.node) == (Stage.RUNNING, "vm")


def test_the_elements_of_an_array_are_told_apart():
    expected = [("59[1]", None), ("59[2]", 3), ("59[3]", 137), ("59[4]", 130)]
    for found in (bjobs_saw("array-mixed"), bhist_saw("array-mixed")):
        assert [(seen.native_id, seen.exit_code) for seen in found] == expected


def test_bhist_knows_what_bjobs_has_forgotten():
    found = {
        seen.native_id: (seen.reason, seen.exit_code) for seen in bhist_saw("history-after-clean-period")
    }
    assert [found[number] for number in ("34", "35", "48", "54")] == [
        (None, None),
        ("Error", 3),
        ("Cancelled", None),
        ("Cancelled", 130),
    ]


@pytest.mark.parametrize("recording", ["unknown-id", "daemon-down"])
def test_the_history_says_nothing_of_unknown_or_unended_jobs(recording):
    assert {len(VOLCLAVA.parse_history({"ids": one}).entries) for one in runs(recording, "bhist")} == {0}


def test_a_site_without_the_commands_has_no_history():
    assert VOLCLAVA.parse_history({"ids": runs("history-after-clean-period", "bacct")[0]}) is None


WRAPPED = f"""
Job <7>, Job Name <{TOKEN}-align>, User <alice>, Project <default>, Comm
                     and </bin/sh job.sh>
Tue Dec  2 14:46:40: Submitted from host <login>, to Queue <normal>;
Tue Dec  2 14:46:43: Dispatched 12 Task(s) on Host(s) <8*node1> <4*node2>, Allo
                     cated 12 Slot(s) on Host(s) <8*node1> <4*node2>;
Tue Dec  2 16:34:13: Exited with exit code 1. The CPU time used is 31.0 seconds;
Tue Dec  2 16:34:13: Completed <exit>; TERM_MEML
                     IMIT: job killed after reaching LSF memory usage limit;

Summary of time in seconds spent in various states by  Tue Dec  2 16:34:13
"""


def test_a_reason_that_is_wrapped_in_mid_word_outranks_the_code():
    with_years = re.sub(r"(:\d\d): ", r"\1 2025: ", WRAPPED).replace(" " * 21, " " * 26)
    for text in (WRAPPED, with_years):
        (entry,) = history(text)
        assert (outcome(entry.observation), entry.observation.node) == (("OOMKilled", 1, None), "node1,node2")


def test_a_job_that_was_requeued_after_it_exited_has_not_ended():
    again = "Tue Dec  2 16:34:14: Pending: Requeued job is waiting for rescheduling;\n\nSummary"
    assert history(WRAPPED.replace("\nSummary", again)) == []


@pytest.mark.parametrize("before", ["", "LSF is processing your request. Please wait ...\n"])
@pytest.mark.parametrize("no_code", ["", "-"])
def test_an_exit_without_a_code_is_no_exit_0(before, no_code):
    fields = {
        "JOBID": "7",
        "STAT": "EXIT",
        "EXIT_REASON": "TERM_OWNER: job killed by owner",
        "EXIT_CODE": no_code,
    }
    (entry,) = queue(before + document(fields))
    assert outcome(entry.observation) == ("Cancelled", 255, None)


@pytest.mark.parametrize(
    ("state", "why", "expected"),
    [
        ("EXIT", "TERM_MEMLIMIT: job killed", "OOMKilled"),
        ("DONE", "TERM_RUNLIMIT: job killed", "DeadlineExceeded"),
        ("EXIT", "TERM_FORCE_ADMIN: job killed", "Cancelled"),
        ("EXIT", "TERM_PREEMPT: job killed", "Preempted"),
        ("EXIT", "TERM_RC_RECLAIM: job killed and requeued", "Preempted"),
        ("DONE", "TERM_OF_A_LATER_RELEASE: job killed", "Error"),
        ("ZOMBI", "", "NodeLost"),
        ("DONE", "", "Completed"),
        ("UNKWN", "", None),
        ("HIBERNATING", "TERM_OWNER", None),
    ],
)
def test_lsfs_verdict_outranks_a_record_of_0(state, why, expected):
    found = outcome(seen_as(state, EXIT_REASON=why), exit_code=0)
    assert (found and found[0]) == expected


def test_one_bad_record_hides_no_other_and_its_job_is_not_gone():
    text = document({"STAT": "EXIT", "EXIT_CODE": "?"}, {"JOB_NAME": "odd"}, {"STAT": "RUN"})
    found = queue(text.replace("odd", 'a "b" \\x'))
    assert [entry.observation.stage for entry in found] == [Stage.RUNNING, Stage.UNKNOWN]
    assert '"EXIT_CODE": "?"' in found[1].observation.native_state


@pytest.mark.parametrize("driver", [IBM, VOLCLAVA], ids=["json", "long"])
@pytest.mark.parametrize(
    ("reply", "trouble"),
    [
        *((reply, NotReadyReason.SCHEDULER_DOWN) for reply in runs("daemon-down", "bjobs")),
        *(
            (replace(one, status=0), NotReadyReason.SCHEDULER_DOWN)
            for one in runs("daemon-down", "bjobs.*json")
        ),
        (runs("bjobs-o-fields", "exit_code")[0], NotReadyReason.SCHEDULER_DOWN),
        (runs("bjobs-o-fields", "stat")[0], NotReadyReason.UNREADABLE_REPLY),
        (replace(runs("unknown-id", "bjobs.*28")[0], status=0), NotReadyReason.UNREADABLE_REPLY),
        (Reply(127, "", "bjobs: not found"), NotReadyReason.SCHEDULER_NOT_FOUND),
        (Reply(0, END), NotReadyReason.UNREADABLE_REPLY),
        (Reply(0, f"Please do not poll so often{END}"), NotReadyReason.UNREADABLE_REPLY),
    ],
)
def test_a_failed_listing_is_not_an_empty_one(driver, reply, trouble):
    with pytest.raises(BackendError) as raised:
        driver.parse_listing({"bjobs": reply})
    assert raised.value.reason is trouble


@pytest.mark.parametrize(
    ("driver", "reply"),
    [
        (VOLCLAVA, runs("site", "bjobs")[0]),
        (OLD, Reply(0, END, "No job found\n")),
        (IBM, Reply(255, "", "No job found\n")),
        (IBM, Reply(0, f"Welcome\n{document()}\nBye")),
        (IBM, replace(runs("lookup-by-name", "json -J nosuch")[0], errors="")),
    ],
)
def test_an_empty_queue_is_no_failure(driver, reply):
    assert driver.parse_listing({"bjobs": reply}).entries == []


def test_every_recorded_bsub_gives_one_id_or_a_complaint_from_the_table():
    found = {}
    for path in FOLDER.glob("*.txt"):
        for reply in runs(path.stem, r"\bbsub "):
            said = reply.errors + reply.out
            assert len(IBM.submitted_ids(said)) == (reply.status == 0)
            if reply.status and said:
                found.setdefault(path.stem, set()).add(IBM.complaint(said))
    assert found == {
        "daemon-down": {Complaint.TRANSIENT},
        **{name: {Complaint.REJECTED} for name in ("bad-queue", "esub-chatter", "submit")},
    }


@pytest.mark.parametrize(
    ("said", "expected"),
    [
        ("User <alice>: Pending job threshold reached. Job not submitted.", Complaint.THROTTLED),
        ("short: Queue has been closed. Job not submitted.", Complaint.THROTTLED),
        ("RUNLIMIT: Cannot exceed queue's hard limit(s). Job not submitted.", Complaint.REJECTED),
        ("Contacting batch daemon: Communication timeout. Job not submitted.", Complaint.TRANSIENT),
        ("Name a project. Job not submitted.", None),
    ],
)
def test_only_a_clear_refusal_counts_as_one(said, expected):
    assert IBM.complaint(said) is expected


def probed(lsid, conf=None, bparams=None, **spec):
    driver = lsf("", **spec)
    replies = {"lsid": Reply(0, lsid), "conf": conf or Reply(0), "bparams": bparams or Reply(0)}
    return driver.parse_probe(replies), driver.flavour


@pytest.mark.parametrize(
    ("lsid", "expected"),
    [
        (runs("submit", "lsid")[0].out, ("volclava 2.2", False, False)),
        (f"LSF 11.0 comes soon\n{IBM_LSID}", ("10.1.0.13", True, True)),
        ("IBM Spectrum LSF Standard 10.1.0.0, Jul 08 2016", ("10.1.0.0", True, False)),
        ("IBM Platform LSF Standard 9.1.3.0, Jul 04 2014", ("9.1.3.0", True, False)),
        ("IBM Spectrum LSF Standard 10.1.0.13, April 15 2022", ("10.1.0.13", True, True)),
        ("openlava project 2.2, June 11 2015", ("openlava 2.2", False, False)),
        ("IBM Spectrum LSF 10.1.0.15 build 1, 2025-05-02", ("10.1.0.15", True, True)),
        ("Something new\nMy cluster name is a", (None, False, False)),
    ],
)
def test_lsid_tells_the_flavour(lsid, expected):
    report, flavour = probed(lsid)
    assert (report.version, flavour.commercial, flavour.modern) == expected


def test_the_memory_unit_is_the_sites_unless_the_backend_names_one():
    conf = Reply(0, '#LSF_UNIT_FOR_LIMITS=KB\nLSF_UNIT_FOR_LIMITS="GB"\n')
    assert probed(IBM_LSID, conf)[1].unit == "GB"
    assert probed(IBM_LSID, conf, lsf={"memoryUnit": "MB"})[1].unit == "MB"


def test_an_unknown_unit_is_a_problem_only_where_numbers_take_no_suffix():
    denied, volclava = Reply(2, "", "Permission denied"), runs("submit", "lsid")[0].out
    assert "spec.lsf.memoryUnit" in str(probed(volclava, denied)[0].problem)
    assert probed(volclava, denied, lsf={"memoryUnit": "MB"})[0].problem is None
    assert probed(IBM_LSID, denied)[0].problem is None


def test_bparams_tells_whether_memory_is_reserved_per_slot():
    (said,) = runs("site", "bparams")
    assert not probed(IBM_LSID, bparams=said)[1].reserves_per_slot
    assert probed(IBM_LSID, bparams=Reply(0, said.out.replace("TASK = N", "TASK = Y")))[1].reserves_per_slot
    with pytest.raises(BackendError, match="Connection refused"):
        probed(IBM_LSID, bparams=Reply(255, "", "Connection refused by server"))


def test_capacity_counts_the_hosts_that_take_jobs():
    (said,) = runs("site", "bhosts")
    others = "b ok - 8 3 3 0 0 0\nc closed_Full - 4 4 4 0 0 0\nd unavail - 16 0 0 0 0 0\n"
    assert IBM.parse_capacity({"bhosts": Reply(0, said.out + others)}) == Cpus(total=44, free=37)
    assert IBM.parse_capacity({"bhosts": Reply(0, "Maintenance")}) is None


JSON_RECORDS = st.fixed_dictionaries(
    {
        "JOBID": st.integers(1, 999999).map(str),
        "STAT": st.sampled_from(sorted(states.STATES)),
        "EXIT_CODE": st.just("") | st.integers(1, 255).map(str),
        "EXIT_REASON": st.sampled_from(["", *sorted(states.TERMINATIONS)]),
        "PEND_REASON": st.text(),
    }
)


def long_records(command):
    outputs = [reply.out for path in sorted(FOLDER.glob("*.txt")) for reply in runs(path.stem, command)]
    return [text for text in outputs if "Job <" in text]


FORMS = pytest.mark.parametrize(
    ("records", "write", "read"),
    [
        (JSON_RECORDS, lambda records: document(*records), queue),
        (
            st.sampled_from(long_records("bjobs -l")),
            lambda records: "".join([*records, END]),
            lambda text: queue(text, VOLCLAVA),
        ),
        (st.sampled_from([WRAPPED, *long_records("bhist")]), "".join, history),
    ],
    ids=["bjobs-json", "bjobs-long", "bhist"],
)
NOTICES = [
    "Job <9> is not found",
    "Exited",
    "Done successfully.",
    '{"a": [{}]}',
    "No job found",
    "TERM_OWNER",
]
CHATTER = st.lists(st.text() | st.sampled_from(NOTICES), max_size=4).map("\n".join)


@FORMS
@given(before=CHATTER, after=CHATTER, data=st.data())
def test_order_and_a_wrappers_lines_change_nothing(records, write, read, before, after, data):
    jobs = data.draw(st.lists(records, min_size=1, max_size=4))
    mixed = read(f"{before}\n{write(data.draw(st.permutations(jobs)))}\n{after}")
    assert sorted(map(repr, mixed)) == sorted(repr(entry) for one in jobs for entry in read(write([one])))


@FORMS
@given(data=st.data())
def test_output_that_is_cut_off_gives_no_false_result(records, write, read, data):
    text = write(data.draw(st.lists(records, min_size=1, max_size=3)))
    cut = text[: data.draw(st.integers(0, len(text.rstrip()) - 1))]
    if read is history:
        assert set(read(cut)) <= set(read(text))
    else:
        with pytest.raises(BackendError):
            read(cut)


@given(before=CHATTER, after=CHATTER, length=st.integers(0, 45))
def test_bsubs_id_is_read_whole_or_not_at_all(before, after, length):
    reply = "Job <4711> is submitted to queue <normal>."
    assert IBM.submitted_ids(f"{before}\n{reply}\n{after}") == ["4711"]
    assert IBM.submitted_ids(f"{before}\n{reply[:length]}") in ([], ["4711"])


def array_reply(command):
    return runs("array-mixed", command)[0].out.replace(f"{TOKEN}-", f"{TOKEN}.5-")


def tasks(entries):
    return [(e.token.removeprefix(TOKEN), e.observation.native_id, e.observation.exit_code) for e in entries]


ELEMENTS = [(".5", "59[1]", None), (".6", "59[2]", 3), (".7", "59[3]", 137), (".8", "59[4]", 130)]


def test_each_element_of_an_array_is_a_task():
    assert tasks(queue(array_reply("bjobs -l") + END, VOLCLAVA)) == ELEMENTS
    assert tasks(history(array_reply("bhist -l"))) == ELEMENTS
    records = [{"JOB_NAME": f"{TOKEN}.5-a{index}", "STAT": "RUN"} for index in ("[1]", "[12]", "[3]%2", "")]
    expected = [(".5", "7[1]", None), (".16", "7[12]", None), (".7", "7[3]", None), (".5", "7", None)]
    assert tasks(queue(document(*records))) == expected


@given(st.data())
def test_a_cut_history_gives_no_element_anothers_result(data):
    text = array_reply("bhist -l")
    assert set(tasks(history(text[: data.draw(st.integers(0, len(text)))]))) <= set(ELEMENTS)


@pytest.mark.parametrize("index", ["[1-4]", "[0]", "[2"])
def test_a_record_without_one_index_ends_no_task(index):
    (entry,) = queue(document({"JOB_NAME": f"{TOKEN}.5-a{index}", "STAT": "EXIT"}))
    assert (entry.token, entry.observation.stage) == (TOKEN, Stage.UNKNOWN)


def test_the_history_of_a_whole_array_is_not_that_of_its_first_task():
    assert history(re.sub(r"<59\[.\]>", "<59>", array_reply("bhist -l"))) == []


@pytest.mark.parametrize(("bparams", "limit"), [("    MAX_JOB_ARRAY_SIZE = 200\n", 200), ("", None)])
def test_the_probe_finds_the_largest_array(bparams, limit):
    driver = lsf("")
    driver.parse_probe({"lsid": Reply(0, IBM_LSID), "conf": Reply(0, ""), "bparams": Reply(0, bparams)})
    assert driver.array_limit == limit


def test_an_arrays_own_record_beside_its_elements_is_no_fault():
    records = [{"JOB_NAME": f"{TOKEN}.5-a{index}", "STAT": "RUN"} for index in ("[1-2]", "[1]")]
    assert tasks(queue(document(*records))) == [(".5", "7[1]", None)]
    whole = f"Job <59>, Job Name <{TOKEN}.5-a[1-4]>, User <alice>\n\nSummary of time in seconds\n"
    assert tasks(queue(whole + array_reply("bjobs -l") + END, VOLCLAVA)) == ELEMENTS
    assert tasks(history(whole + array_reply("bhist -l"))) == ELEMENTS


@pytest.mark.parametrize(
    ("old", "new"), [("Tue Dec  2 ", "2025-12-02 "), ("User <", "Owner <"), ("Job <7>", "Id <7>")]
)
def test_a_whole_record_of_the_history_in_another_format_is_shown(old, new):
    (entry,) = history(WRAPPED.replace(old, new))
    assert (entry.token, entry.observation.stage, entry.observation.native_id) == (TOKEN, Stage.UNKNOWN, None)
    assert new in entry.observation.native_state


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        (["Done successfully. The CPU time used is 1 seconds."], (None, None)),
        (["Exited with exit code 3. The CPU time used is 1 seconds."], ("Error", 3)),
        (
            ["Exited by LSF signal 9.", "Completed <exit>; TERM_RUNLIMIT: job killed"],
            ("DeadlineExceeded", 137),
        ),
        (["Signal <KILL> requested by user <alice>;", "Exited by signal 2."], ("Cancelled", 130)),
    ],
)
@pytest.mark.parametrize("year", ["", " 2025"])
def test_a_line_may_wrap_at_any_place_and_lose_its_blank_there(ending, expected, year):
    state = "EXIT" if expected[0] else "DONE"
    events = ["Submitted from host <login>;", "[1] Dispatched 2 Task(s) on Host(s) <n1> <n2>;", *ending]
    lines = [f"Job <7>, Job Name <{TOKEN}-a>, User <alice>, Project <p>, Status <{state}>, Queue <q>"]
    lines += [f"Tue Dec  2 14:46:40{year}: {event}" for event in events]
    text, gap = "\n".join(lines), "\n" + " " * (21 + len(year))
    for place in range(1, len(text)):
        before, after = text[:place], text[place:]
        if before.endswith("\n"):
            continue
        for wrapped in {before + gap + after, before.rstrip(" ") + gap + after.lstrip(" ")}:
            for (entry,) in (queue(wrapped + END, OLD), history(f"{wrapped}\n\nSummary of time in seconds")):
                seen = entry.observation
                assert (entry.token, seen.native_id, seen.node) == (TOKEN, "7", "n1,n2"), wrapped
                assert (seen.native_state, (seen.reason, seen.exit_code)) == (state, expected), wrapped


def test_no_recorded_answer_is_garbled():
    found = [entry for text in long_records("bjobs .*-l") for entry in queue(text + END, VOLCLAVA)]
    found += [entry for text in long_records("bhist") for entry in history(text)]
    assert found
    assert [entry for entry in found if not entry.observation.native_id] == []
