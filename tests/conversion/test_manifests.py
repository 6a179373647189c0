import json
from pathlib import Path

import pytest
import yaml
from typer.testing import CliRunner

from jobferry import JobferryError
from jobferry.cli.main import app

SCRIPTS = Path(__file__).parent / "scripts"
EXPECTED = yaml.safe_load((SCRIPTS.parent / "expected.yaml").read_text())


def run(*arguments, stdin=None):
    return CliRunner().invoke(app, ["convert", "--backend", "site", *map(str, arguments)], input=stdin)


def converted(*arguments, stdin=None):
    done = run(*arguments, stdin=stdin)
    assert done.exit_code == 0, done.output
    return yaml.safe_load(done.stdout)


def refusal(*arguments, stdin=None):
    done = run(*arguments, stdin=stdin)
    assert (type(done.exception), done.stdout) == (JobferryError, "")
    return str(done.exception)


def fields(manifest):
    return {name: value for name, value in manifest["spec"].items() if name not in ("backend", "script")}


@pytest.mark.parametrize("name", EXPECTED)
def test_scripts_in_the_styles_of_sites(name):
    manifest = converted(SCRIPTS / name)
    assert {"name": manifest["metadata"]["name"], **fields(manifest)} == EXPECTED[name]
    assert manifest["spec"]["script"].endswith((SCRIPTS / name).read_text().splitlines()[-1] + "\n")
    assert json.loads(run(SCRIPTS / name, "-o", "json").stdout) == manifest


@pytest.mark.parametrize(
    "directives",
    [
        "#SBATCH --mem=0\n#SBATCH --time=0\n#SBATCH --nodes=2-4\n#SBATCH --gpus=2",
        "#SBATCH -c 2\n#SBATCH -c 4",
        "#SBATCH --gres=gpu:1\n#SBATCH --gres=nvme:10",
        "#SBATCH -o all.log\n#SBATCH -e %j.err",
        "#SBATCH -C 'a b'",
        "#SBATCH --gpus-per-node=2\n#SBATCH --ntasks-per-node=4",
        "#$ -pe mpi 16\n#$ -l h_vmem=1G\n#$ -l gpu=1",
        "#$ -l h_vmem=1g\n#$ -masterq a\n#$ -soft -l h_rt=60 -hard",
        "#BSUB -n 4\n#BSUB -M 4000\n#BSUB -q 'a b'",
        "#BSUB -n 5\n#BSUB -R 'span[ptile=2]'",
        "#PBS -l select=2:ncpus=4",
        "#PBS -l select=1:ncpus=4+1:ncpus=2",
        "#PBS -l ncpus=48\n#PBS -l mem=190GB",
        "#PBS -l nodes=2:ppn=4:ib\n#PBS -l mem=8gb",
    ],
)
def test_an_option_stays_native_where_a_field_would_mean_something_else(directives):
    native = [line.split(" ", 1)[1] for line in directives.splitlines()]
    assert fields(converted("-", stdin=f"{directives}\ntrue\n")) == {"nativeArgs": native}


def test_only_the_array_and_the_name_stay_in_the_script():
    script = converted("-", stdin="#!/bin/sh\n# Why\n#SBATCH -c 2 -a 5-7\n#SBATCH -p a\ntrue\n")["spec"]
    assert script["script"] == "#!/bin/sh\n# Why\n#SBATCH --job-name=job\n#SBATCH -a 5-7\ntrue\n"


@pytest.mark.parametrize(
    "text",
    [
        '#!/bin/sh\n#SBATCH -J a -c 2\nsbatch "$0"\n',
        '#!/bin/sh\n#SBATCH -J a -c 2\nSELF=$(realpath "$0")\nsbatch "$SELF"\n',
        "#!/bin/sh\n#$ -N a -q b\ntrue\n#$ -v LATE=1\n",
    ],
)
def test_a_script_that_needs_its_directives_where_they_are_stays_whole(text):
    assert converted("-", stdin=text)["spec"] == {"backend": "site", "script": text}


@pytest.mark.parametrize(
    ("directive", "needs"),
    [
        ("#$ -hold_jid First_1,second", [("first-1", "Finished"), ("second", "Finished")]),
        (
            "#BSUB -w \"done(a) && ended('b') && exit(c) && d\"",
            [*zip("abcd", ["Succeeded", "Finished", "Failed", "Succeeded"], strict=True)],
        ),
    ],
)
def test_a_dependency_by_name_becomes_depends_on(directive, needs):
    expected = [{"name": name, "condition": condition} for name, condition in needs]
    assert fields(converted("-", stdin=f"{directive}\ntrue\n")) == {"dependsOn": expected}


def test_a_script_that_requeues_itself_is_allowed_to_with_a_note():
    done = run("-", stdin="#!/bin/sh\nscontrol requeue $SLURM_JOB_ID\n")
    assert (fields(yaml.safe_load(done.stdout)), "more than once" in done.stderr) == (
        {"nativeArgs": ["--requeue"]},
        True,
    )


def test_a_script_from_windows_gives_the_same_job():
    text = (SCRIPTS / "csc-gpu.slurm").read_text()
    done = run("-", stdin=text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert (done.stdout, "séquences" in done.stdout) == (run(SCRIPTS / "csc-gpu.slurm").stdout, True)


def test_a_script_with_tabs_stays_readable():
    done = run("-", stdin="#!/bin/sh\nif true; then \n\ttrue\nfi\n")
    assert "script: |\n    #!/bin/sh\n    if true; then \n    \ttrue\n    fi\n" in done.stdout


def test_type_chooses_among_schedulers_and_a_late_directive_is_pointed_out():
    done = run("-", "--type", "slurm", stdin="#PBS -q a\n#SBATCH -p b\ntrue\n#SBATCH -c 2\n")
    assert yaml.safe_load(done.stdout)["spec"] == {
        "backend": "site",
        "queue": "b",
        "script": "#SBATCH --job-name=job\ntrue\n#SBATCH -c 2\n",
    }
    assert "after the first command: #SBATCH -c 2" in done.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("#SBATCH --wait\ntrue", "--wait is refused"),
        ("#SBATCH --array=9-1\ntrue", "runs backwards"),
        ("#$ -hold_jid step*\ntrue", "spec.dependsOn"),
        ("#SBATCH -n 1 --exclusive\n#SBATCH hetjob\ntrue", "heterogeneous"),
        *(
            (text, "It is no script")
            for text in ("samples:\n- a\n", "a,b\n1,2\n", "import os\n", "# Notes\nRun it")
        ),
        ("#SBATCH --gres=gpu:9999\ntrue", "spec.resources.gpu"),
        ("#SBATCH -J 'a\ntrue", "cannot be read"),
        ("#SBATCH -p a\n#PBS -q a\ntrue", "--type"),
        ("#!/bin/sh\n#$ -S /bin/csh\ntrue", "names the shell"),
        ("#BSUB -q\ntrue", "-q needs a value"),
        (" \n", "blank"),
        ("#!/bin/sh\ntrue\0", "NUL"),
        pytest.param("#!/bin/sh\n" + "true\n" * 30_000, "at most 131071", id="long"),
        (b"true\n# \xe9\n", "line 2 is not UTF-8"),
    ],
)
def test_what_would_be_refused_is_said_in_one_line(text, words):
    assert words in refusal("-", stdin=text)


def test_a_wrong_argument_is_named(tmp_path):
    assert "No such file" in refusal(tmp_path / "absent")
    assert "not an object's name" in refusal("-", "--backend", "My Site", stdin="true")
