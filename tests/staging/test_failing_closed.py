"""Staging succeeds only where every file is known to have moved."""

import secrets
import shutil

import pytest

from tests.servers.swift import CONTAINER

pytestmark = pytest.mark.xdist_group("staging")
FAILED_COMMAND = "jf_succeeded="


def write(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(name)


def with_full(*folders):
    """A program that runs its arguments where these folders are file systems with no room left."""
    fill = "".join(
        f"mount -t tmpfs -o size=64k none {folder} || exit; cat /dev/zero >{folder}/fill; "
        for folder in folders
    )
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{fill}exec "$@"', "sh"]


def test_files_move_and_errors_show_when_tmpdir_is_full(stage, web, work, tmp_path):
    (full := tmp_path / "full").mkdir()
    write(work, "a")
    there = {"setup": f"TMPDIR={full}", "under": with_full(full)}
    assert stage(outputs=[{"path": "a", "url": f"{web.url}/a"}], **there).error is None
    assert web.files == {"a": b"a"}
    assert "HTTP 404" in stage(inputs=[{"path": "b", "url": f"{web.url}/absent"}], **there).error


def test_an_input_that_does_not_fit_is_an_error(stage, web, work):
    web.files["ref"] = b"ACGT"
    error = stage(inputs=[{"path": "ref", "url": f"{web.url}/ref"}], under=with_full(work)).error
    assert f"{web.url}/ref" in error


@pytest.mark.parametrize(
    ("setup", "words"),
    [
        ("mktemp() { false; }", "there is no room for temporary files"),
        ("jf_http_put() { exit 0; }", "broke off"),
        ("jf_http_put() { sh -c 'kill -KILL $PPID'; }", "broke off"),
    ],
)
def test_a_script_that_cannot_finish_says_so(stage, web, work, setup, words):
    write(work, "a")
    assert words in stage(outputs=[{"path": "a", "url": f"{web.url}/a"}], setup=setup).error


@pytest.mark.parametrize("mode", [0o000, 0o100, 0o400])
@pytest.mark.parametrize("path", ["out", "out/*/*.vcf", "out/**/*.vcf"])
def test_a_folder_that_cannot_be_read_is_not_an_empty_one(stage, web, work, path, mode):
    write(work, "out/closed/a.vcf", "out/open/b.vcf")
    (work / "out/closed").chmod(mode)
    error = stage(outputs=[{"path": path, "url": f"{web.url}/", "optional": True}]).error
    (work / "out/closed").chmod(0o700)
    assert "the folder out/closed" in error
    assert list(web.files.values()) == [b"out/open/b.vcf"]


def test_a_file_that_cannot_be_read_is_named(stage, web, work):
    write(work, "a")
    (work / "a").chmod(0)
    for output in ({"result": "r"}, {"url": f"{web.url}/a"}):
        report = stage(outputs=[{"path": "a", **output}])
        assert (report.error, report.results, web.files) == ("cannot read the file a", {}, {})


@pytest.mark.parametrize(
    ("path", "names"),
    [
        ("out/**/*.vcf", ["a.vcf", "x/b.vcf", "x/y z/c.vcf"]),
        ("out/**/**/*.vcf", ["a.vcf", "x/b.vcf", "x/y z/c.vcf"]),
        ("out/**/y z/*", ["x/y z/c.vcf"]),
        ("out/**", ["a.vcf", "x/b.vcf", "x/d.txt", "x/y z/c.vcf"]),
        ("out/*/*.vcf", ["x/b.vcf"]),
    ],
)
def test_two_stars_match_folders_at_any_depth(stage, web, work, path, names):
    write(work / "out", "a.vcf", "x/b.vcf", "x/y z/c.vcf", "x/d.txt")
    assert stage(outputs=[{"path": path, "url": f"{web.url}/"}]).error is None
    assert sorted(name for _, name, _ in web.requests) == names


def test_a_failed_command_adds_files_and_replaces_none(stage, web, work):
    write(work, "good", "log")
    web.files["good"] = b"yesterday"
    error = stage(outputs=[{"path": "*", "url": f"{web.url}/"}], setup=FAILED_COMMAND).error
    assert "a failed command does not replace" in error
    assert web.files == {"good": b"yesterday", "log": b"log"}


def test_a_failed_command_replaces_nothing_where_the_store_does_not_tell(stage, web, work):
    write(work, "good")
    web.files["good"], web.faults["good"] = b"yesterday", [403]
    error = stage(outputs=[{"path": "good", "url": f"{web.url}/good"}], setup=FAILED_COMMAND).error
    assert ("HTTP 403" in error, web.files) == (True, {"good": b"yesterday"})


def test_a_failed_command_replaces_nothing_on_s3(servers, stage, work):
    s3, prefix = servers.s3(), secrets.token_hex(4)
    there = {"outputs": [{"path": "*", "url": f"s3://data/{prefix}/"}], "secret": s3.secret()}
    write(work, "good")
    assert stage(**there).error is None
    write(work, "log")
    (work / "good").write_text("")
    assert "does not replace" in stage(**there, setup=FAILED_COMMAND).error
    assert [s3.get(f"{prefix}/{name}") for name in ("good", "log")] == [b"good", b"log"]


def test_two_tasks_share_a_url_only_for_the_same_content(stage, web, work, tmp_path):
    def deliver(task, text):
        (work / task).mkdir(exist_ok=True)
        (work / task / "a").write_text(text)
        setup = f"jf_ledger={tmp_path}/ledger jf_work={work / task}"
        return stage(outputs=[{"path": "*", "url": f"{web.url}/"}], setup=setup).error

    assert [deliver("0", "first try"), deliver("0", "mine"), deliver("1", "mine")] == [None] * 3
    assert "$(JOBFERRY_INDEX)" in deliver("2", "other")
    assert web.files == {"a": b"mine"}


@pytest.mark.parametrize("kind", ["s3", "swift"])
@pytest.mark.parametrize("size", [4, 5 * 2**20 + 1], ids=["whole", "in parts"])
def test_tasks_that_share_no_folder_learn_from_the_store_whose_a_file_is(servers, stage, work, kind, size):
    store, place = getattr(servers, kind)(), f"{'data' if kind == 's3' else CONTAINER}/{secrets.token_hex(4)}"
    secret = store.secret() | {"PART_SIZE_MIB": "5"}

    def deliver(task, letter, setup=""):
        (work / "a").write_text(letter * size)
        there = [{"path": "*", "url": f"{kind}://{place}/"}]
        return stage(
            outputs=there, secret=secret, setup=f"jf_contested=1 jf_tag=job:id-{task}\n{setup}"
        ).error

    def stored():
        assert stage(inputs=[{"path": "b", "url": f"{kind}://{place}/a"}], secret=secret).error is None
        text = (work / "b").read_text()
        (work / "b").unlink()
        return text[0]

    assert [deliver("1.0", "x"), deliver("1.0", "y")] == [None, None]
    assert "task 0 delivers its own file there; put $(JOBFERRY_INDEX)" in deliver("1.1", "z")
    # Its first look finds no file, as if the other task were uploading just then.
    real = f"""jf_{kind}_head() {{ jf_{kind} "${{1#*://}}" '' HEAD -I; }}"""
    late = f"jf_{kind}_head() {{ {real}; jf_http=404; false; }}"
    assert "task 0 delivers" in deliver("1.1", "z", late)
    assert stored() == "y"
    assert (deliver("1.1", "y") is None) == (size == 4)
    assert (deliver("2.1", "z"), stored()) == (None, "z")


@pytest.mark.parametrize("kind", ["s3", "swift"])
def test_a_reader_gets_no_file_that_another_run_of_its_source_has_left(servers, stage, work, kind):
    secret = getattr(servers, kind)().secret()
    url = f"{kind}://{'data' if kind == 's3' else CONTAINER}/{secrets.token_hex(4)}/"
    for tag, names in {
        "a.b:id-1": "xy",
        "a.b:old-7": "n",
        "a.b:id-2": "x",
        "other:id-9": "o",
        "": "u",
    }.items():
        write(work, *(f"out/{name}" for name in names))
        there, setup = [{"path": "out/*", "url": url}], f"jf_tag={tag and tag + '.0'}"
        assert stage(outputs=there, secret=secret, setup=setup).error is None
        shutil.rmtree(work / "out")

    def read(run, name=""):
        shutil.rmtree(work / "in", ignore_errors=True)
        error = stage(inputs=[{"path": f"in/{name}", "url": url + name}], secret=secret, run_tag=run).error
        return error or "".join(sorted(path.name for path in (work / "in").iterdir()))

    assert (read("a.b:id-2"), read("a.b:id-2", "x"), read("")) == ("oux", "x", "nouxy")
    assert "left from an earlier run of job a.b" in read("a.b:id-2", "y")
    assert "a later run of job a.b has replaced" in read("a.b:id-1")


def test_a_result_may_hold_the_replacement_character(stage, work):
    (work / "r").write_text("a\ufffd")
    assert stage(outputs=[{"path": "r", "result": "r"}]).results == {"r": "a\ufffd"}
