"""Where each scheduler finds its directives, and the lines of a script that are refused."""

import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jobferry.api.status import JobStatus
from jobferry.api.versions import Snapshot
from jobferry.backends.registry import CAPABILITIES
from jobferry.errors import Refusal
from jobferry.plan.builder import make_plan
from jobferry.plan.script import Script
from tests.unit.builders import backend_spec, job


def words(prefix, text):
    return [word for one in Script.clean(text).directives_for(prefix) for word in one.words()]


def plan(kind, text, status=None, **spec):
    made = job(script=text, **spec).but(status=status or JobStatus())
    return make_plan(made, backend_spec(type=kind), CAPABILITIES[kind])


@pytest.mark.parametrize(
    ("prefix", "text", "expected"),
    [
        ("#SBATCH", "#SBATCH -J a#b\n #SBATCH -H\ntrue\n#SBATCH -H", ["-J", "a"]),
        ("#SBATCH", r"#SBATCH -J 'a\'b' c\ d \#e", ["-J", "a'b", "c d", "#e"]),
        ("#SBATCH", "#SLURM -H\n#SLURM_JOB_ID is set\n#SBATCH -H \\\n#SBATCH -O", ["-H", "-H", "", "-O"]),
        ("#$", "#$-cwd\n #$ -V\n#$HOME/bin\n#$-\ntrue\ncat <<.\n#$ -N a\\b#c\n.", ["-cwd", "-N", "a\\b"]),
        ("#PBS", ":\n  #PBS-N a#b # c\n#PBS -l x=1,\\\ny=2\ntrue\n#PBS -h", ["-N", "a#b", "-l", "x=1,y=2"]),
        ("#BSUB", "#BSUB -R \\\n'a #b' #c\n#BSUB words\ntrue\n\t#BSUB -H", ["-R", "a #b", "-H"]),
    ],
)
def test_each_scheduler_has_its_own_rules(prefix, text, expected):
    assert words(prefix, text) == expected


@given(
    st.sampled_from(["#SBATCH", "#PBS", "#BSUB", "#$"]),
    st.lists(st.text("ab '\"\t$%é=", min_size=1, max_size=8), max_size=4),
)
def test_quoted_words_come_back_as_they_were(prefix, values):
    assert words(prefix, f"{prefix} -x {shlex.join(values)}\ntrue") == ["-x", *values]


@pytest.mark.parametrize("prefix", ["#SBATCH", "#PBS", "#BSUB", "#$"])
def test_a_quote_that_is_not_closed_names_its_line(prefix):
    with pytest.raises(Refusal, match=r"line 2 .* not closed"):
        words(prefix, f"#!/bin/sh\n{prefix} -N 'a\ntrue")


def test_lines_for_another_scheduler_count_only_at_the_head_and_if_they_do_more_than_name_the_job():
    assert plan("slurm", "cat <<.\n#$ -l h_rt=5\n#BSUB -q a\n.").options == []
    assert plan("sge", "#SBATCH --job-name='a b'\ntrue").name is None
    assert "ignores the #PBS lines" in plan("slurm", "#SBATCH -H\n#PBS -q a\ntrue").notices[0]
    with pytest.raises(Refusal, match="cannot honour the #SBATCH lines"):
        plan("sge", "#SBATCH --job-name=a -c 4\ntrue")


@pytest.mark.parametrize(
    ("kind", "text", "shell"),
    [
        ("pbs", "#PBS -q a\ntrue", ["/bin/bash"]),
        ("pbs", "true", ["/bin/sh"]),
        ("sge", "#!/bin/sh -e\n#$ -S /bin/bash\ntrue", ["/bin/bash", "-e"]),
        ("sge", "#!/bin/bash\n#$ -S /bin/sh\ntrue", ["/bin/bash"]),
    ],
)
def test_a_script_for_qsub_gets_bash_where_it_may_rely_on_that(kind, text, shell):
    assert plan(kind, text).script.interpreter == shell


REFUSED = [
    ("slurm", "#SBATCH -n 1 --exclusive\n#SBATCH hetjob\n#SBATCH -n 2\ntrue", "heterogeneous"),
    ("slurm", "#SBATCH -n 1\n#SBATCH PACKJOB\ntrue", "heterogeneous"),
    ("slurm", "#SBATCH -t 5\ntrap 'scontrol requeue $SLURM_JOB_ID' USR1", "--requeue"),
    ("slurm", '#SBATCH -a 1-3\nrun || scancel "${SLURM_ARRAY_JOB_ID}"', "maxFailed"),
    ("slurm", "#SBATCH -a 1-3\nsbatch -d \\\n afterok:$SLURM_ARRAY_JOB_ID next", "spec.dependsOn"),
    ("slurm", "#SBATCH -a 1-3\nJID=$SLURM_ARRAY_JOB_ID\nsbatch -d afterok:$JID next", "spec.dependsOn"),
    ("slurm", '#SBATCH -a 1-3\n[ "$SLURM_JOB_ID" = "$SLURM_ARRAY_JOB_ID" ] && merge', "spec.dependsOn"),
    ("slurm", "#SBATCH -a 1-3\n[ ${SLURM_ARRAY_JOB_ID} -eq $SLURM_JOBID ] && merge", "spec.dependsOn"),
    ("slurm", "#SBATCH -a 1-3\nleft=$(squeue -hrj $SLURM_ARRAY_JOB_ID | wc -l)", "spec.dependsOn"),
    ("slurm", "#SBATCH -a 1-3\nscancel ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID", "SLURM_JOB_ID"),
    ("slurm", "me=$(scontrol show job $SLURM_JOB_ID | awk -F= '/Command=/{print $2}')", "workingDir"),
    ("slurm", "#!/usr/bin/python3\ncall(['scontrol', 'requeue', job])", "--requeue"),
    ("slurm", "echo again; scontrol requeue $SLURM_JOB_ID", "--requeue"),
    ("sge", "#$ -t 1-3\nleft=$(qstat -g d | grep $JOB_ID | wc -l)", "spec.dependsOn"),
    ("slurm", "#SBATCH -t 5\n#DW jobdw capacity=1GB\ntrue", "--bbf"),
    ("sge", "#$ -hold_jid first\ntrue", "spec.dependsOn"),
    ("sge", "#$ -hold_jid 12,step*\ntrue", "spec.dependsOn"),
    ("sge", "#$ -N step1\nqsub -hold_jid step1 next.sh", "another name"),
    ("sge", "qsub -hold_jid $JOB_NAME next.sh", "another name"),
    ("sge", "qmod -rj $JOB_ID", "-r y"),
    ("sge", "qresub $JOB_ID", "spec.retry"),
    ("lsf", '#BSUB -w "done(first) || exit(12)"\ntrue', "spec.dependsOn"),
    ("lsf", "#BSUB -J one\nbsub -w 'done(12) && ended(one)' next", "another name"),
    ("lsf", "brequeue $LSB_JOBID", "-r"),
    ("lsf", "#BSUB -n 1\n# BSUB -q long\ntrue", "##BSUB"),
    ("pbs", "qrerun $PBS_JOBID", "-r y"),
    ("torque", '#PBS -t 1-3\nqdel "${PBS_JOBID%%[*}[]"', "several parts"),
]


@pytest.mark.parametrize(("kind", "text", "advice"), REFUSED)
def test_what_would_not_work_as_it_does_by_hand_is_refused_with_advice(kind, text, advice):
    with pytest.raises(Refusal, match=advice):
        plan(kind, text)


@pytest.mark.parametrize(
    ("kind", "text", "passed"),
    [
        ("slurm", "#SBATCH --requeue\nscontrol requeue $SLURM_JOB_ID", ["--requeue"]),
        ("slurm", "# scontrol requeue $SLURM_JOB_ID\nscancel $SLURM_ARRAY_JOB_ID", []),
        ("slurm", 'echo "To retry, run: scontrol requeue $SLURM_JOB_ID" >&2', []),
        ("slurm", "#SBATCH -a 1-3\nout=$SLURM_ARRAY_JOB_ID/$SLURM_JOB_ID\nsqueue -j $SLURM_JOB_ID", []),
        ("slurm", "#SBATCH -d afterok:12\ntrue", ["-dafterok:12"]),
        ("sge", "#$ -hold_jid 12,13 -N step1\nqsub -hold_jid step10 step1", ["-hold_jid", "12,13"]),
        ("lsf", "#BSUB -w 'done(12) && post_done(13)'\ntrue", ["-w", "done(12) && post_done(13)"]),
    ],
)
def test_their_harmless_relatives_are_taken(kind, text, passed):
    assert plan(kind, text).native_words == passed


def begun(version):
    attempts = [{"number": 1, "reason": "Error", "exitCode": 1}]
    stored = JobStatus.model_validate({"formatVersion": version, "workHash": "a", "attempts": attempts})
    return JobStatus.model_validate(stored.in_this_format().to_json())


@pytest.mark.parametrize("text", ["scontrol requeue $SLURM_JOB_ID", "#SBATCH -d singleton\ntrue"])
def test_only_a_run_that_began_in_an_earlier_format_is_spared_the_refusals(text):
    assert plan("slurm", text, begun(2)).script.commands
    with pytest.raises(Refusal):
        plan("slurm", text, begun(3))


def test_a_script_that_a_retry_reads_anew_is_checked_in_a_run_of_an_earlier_format_too():
    with pytest.raises(Refusal, match="--requeue"):
        plan("slurm", "scontrol requeue $SLURM_JOB_ID", begun(2).but(snapshot=Snapshot(reread=True)))


@pytest.mark.parametrize(("version", "folder", "late"), [(1, "sub", []), (3, None, ["-q", "a"])])
def test_a_run_keeps_the_meaning_that_its_directives_had_when_it_began(version, folder, late):
    assert plan("slurm", "#SBATCH -D sub\ntrue", begun(version)).working_dir == folder
    assert plan("sge", "true\n#$ -q a", begun(version)).native_words == late
