"""The page in Chromium, with the real API server, operator and Slurm."""

import re

import pytest
from playwright.sync_api import expect

from tests.board.page import aside, part, row
from tests.harness.board import Link, board
from tests.harness.cli import Cli

pytestmark = pytest.mark.xdist_group("board")

MARKUP = "<script>window.ran=1</script><img/src=x/onerror=window.ran=1>"


def test_a_job_changes_phase_without_a_reload(page, viewer, namespace, slurm):
    slurm.backend(namespace)
    gate = f"{aside(slurm.folder)}/gate"
    with board(viewer) as served:
        page.goto(served.url)
        page.evaluate("window.sameLoad = true")
        expect(page.locator("#empty")).to_contain_text(f"-n {namespace.name} --backend site -- echo hello")
        expect(page.locator(".card")).to_contain_text("of 128 free")
        expect(page.locator(".card .health")).to_have_text("Ready")
        expect(page.locator("#backends")).to_contain_text("You may not watch ClusterBatchBackends")

        script = f"until [ -e {gate} ]; do sleep 0.1; done"
        job = slurm.job(namespace, "align", script=script, timeLimit="10m", **slurm.held)
        expect(row(page, "align").locator(".phase")).to_have_text("Queued")
        row(page, "align").click()
        expect(part(page, "State")).to_contain_text("Held")
        aside(slurm.release, job.shows(reason="Held"))
        expect(row(page, "align").locator(".phase")).to_have_text("Running")
        expect(part(page, "Use against request")).to_contain_text("of 10m")
        aside(slurm.login.write, gate, "")
        expect(row(page, "align").locator(".phase")).to_have_text("Succeeded")
        expect(part(page, "Attempts")).to_contain_text("Completed")
        expect(page.locator("#phases [data-phase=Succeeded] strong")).to_have_text("1")
        job.delete()
        expect(row(page, "align")).to_have_count(0)
        expect(page.locator("#details")).to_contain_text("There is no BatchJob align")
        assert page.evaluate("window.sameLoad")


def test_failures_are_explained_and_all_that_a_job_wrote_is_text(page, viewer, namespace, slurm):
    slurm.backend(namespace)
    slurm.job(
        namespace,
        "writer",
        script='echo "$1" | tee note; exit 3',
        args=[MARKUP],
        outputs=[{"path": "note", "result": "note"}],
        retry=[{"limit": 1}],
        resources={"memory": "64Mi"},
    )
    slurm.job(namespace, "named", command=[MARKUP])
    slurm.job(namespace, "sweep", script='[ "$JOBFERRY_INDEX" != 1 ]', array={"count": 3})
    namespace.job({"image": "localhost/none", "privileged": True}, "root")
    with board(viewer) as served:
        page.goto(served.url)
        expect(row(page, "named")).to_contain_text("<script>window.ran=1</script>")
        row(page, "named").click()
        expect(part(page, "State")).to_contain_text(MARKUP)

        row(page, "writer").click()
        expect(part(page, "Attempts").locator(".code")).to_have_text(["exit 3", "exit 3"])
        expect(part(page, "Log tail")).to_contain_text(MARKUP)
        expect(part(page, "Results")).to_contain_text(MARKUP)
        expect(part(page, "Use against request")).to_contain_text("64Mi")
        assert page.locator("#panes script, #panes img").count() == 0
        assert page.evaluate("window.ran") is None

        expect(row(page, "sweep")).to_contain_text("2/3 · 1 failed")
        row(page, "sweep").click()
        expect(page.locator(".cells [data-phase=Failed]")).to_have_attribute("title", "1: Failed")

        page.get_by_label("Reason").select_option("PrivilegedDenied")
        expect(page.locator("#rows .name")).to_have_text(["rootasks privileged"])
        row(page, "root").click()
        expect(part(page, "Privileged mode")).to_contain_text("RequestedYesGrantedNo")


def test_the_keyboard_does_everything(page, cluster, namespace):
    namespace.backend({"type": "pod"}, namespace.name)
    for number in range(60):
        namespace.job({"backend": "absent", "command": ["true"]}, f"job-{number:02}")
    namespace.job({"backend": namespace.name, "image": "localhost/none", "suspend": True}, "paused")
    keys, chosen = page.keyboard, page.locator("[role=row][aria-selected=true] .name")
    with board(Cli(cluster.control_plane.kubeconfig), "-A") as served:
        page.goto(served.url)
        expect(page.locator("#link")).to_have_text("Live")
        keys.type(f"/{namespace.name}")
        expect(page.locator("#count")).to_contain_text("61 of")
        assert page.locator("#rows .row").count() < 40

        # Past the other filters and the table, to the heading that sorts by name.
        for key in [*["Tab"] * (5 + page.locator("#privileged").is_visible()), "Enter", "j"]:
            keys.press(key)
        expect(chosen).to_have_text(f"{namespace.name}/job-00")
        for key in ("End", "ArrowUp", "Enter"):
            keys.press(key)
        expect(chosen).to_be_in_viewport()
        expect(page.locator("#job-name")).to_have_text("job-59")
        expect(part(page, "State")).to_contain_text("BackendNotFound")
        keys.press("k")
        expect(page.locator("#job-name")).to_have_text("job-58")
        keys.press("Enter")
        expect(page.locator("#details")).to_be_focused()
        keys.press("Escape")
        expect(page.locator("#details")).to_be_hidden()
        expect(page.get_by_role("grid")).to_be_focused()

        keys.press("4")
        expect(page.locator("#rows .name")).to_have_text([f"{namespace.name}/paused"])
        keys.type("0b")
        expect(page.locator(".card").first).to_be_focused()
        page.locator(".card", has_text=namespace.name).press("Space")
        expect(page.locator("#rows .name")).to_have_text([f"{namespace.name}/paused"])
        expect(page.locator(".card[aria-pressed=true]")).to_be_focused()
        keys.press("Escape")
        expect(page.get_by_role("searchbox")).to_have_value("")

        keys.press("?")
        expect(page.get_by_role("dialog")).to_be_visible()
        keys.press("Escape")
        light, dark = "rgb(255, 255, 255)", "rgb(22, 26, 33)"
        expect(page.locator("main")).to_have_css("background-color", light)
        page.emulate_media(color_scheme="dark")
        expect(page.locator("main")).to_have_css("background-color", dark)
        keys.press("t")
        expect(page.locator("main")).to_have_css("background-color", light)


def test_the_page_says_when_it_is_stale_and_catches_up(page, viewer, cluster, namespace):
    spec = {"backend": "absent", "command": ["true"]}
    before = namespace.job(spec, "before")
    with Link(cluster.control_plane.port) as link, board(link.used_by(viewer)) as served:
        page.clock.install()
        page.goto(served.url)
        expect(page.locator("#link")).to_have_text("Live")
        link.cut()
        expect(page.get_by_role("alert")).to_contain_text("The API server did not answer")
        before.delete()
        namespace.job(spec, "during")
        expect(page.locator("#link")).to_have_text("Stale")
        expect(page.locator("#rows .name")).to_have_text(["before"])
        shown = page.get_by_role("alert").text_content(), page.locator("#rows .age").text_content()
        page.clock.fast_forward(10_000)
        assert (page.get_by_role("alert").text_content(), page.locator("#rows .age").text_content()) == shown
        assert re.fullmatch(
            r"This is the state at [\d:]+\. The API server did not answer\. Trying again\.", shown[0]
        )
        link.up = True
        expect(page.locator("#rows .name")).to_have_text(["during"])
        expect(page.locator("#link")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_contain_text("jobferry board does not answer")
