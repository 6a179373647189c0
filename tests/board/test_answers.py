"""From the page alone, a user finds out why a job waits or has failed, and what to do."""

import os
import re

import pytest
from playwright.sync_api import expect

from tests.board.page import aside, part, row
from tests.harness.board import board
from tests.harness.cli import Cli
from tests.targets.pod import PodTarget

# The node must start before the browser, whose event loop would be in its way.
pytestmark = [pytest.mark.xdist_group("board"), pytest.mark.usefixtures("pods")]

SIZES = {"phone": (390, 844), "laptop": (1280, 720), "sideways": (740, 360)}
CUT_OFF = """() => [...document.querySelectorAll('#rows :is(.whole > :last-child, .reason > *, .phase span)')]
    .filter((one) => one.scrollWidth > one.clientWidth || !one.clientWidth
        || one.getBoundingClientRect().right > document.querySelector('#jobs').getBoundingClientRect().right)
    .map((one) => one.textContent)"""


@pytest.fixture
def user(namespace, tmp_path):
    return Cli.of_account(namespace, tmp_path, "user")


def picture(page, name):
    """Set JOBFERRY_PICTURES to a folder, to look at the page yourself."""
    if folder := os.environ.get("JOBFERRY_PICTURES"):
        page.screenshot(path=f"{folder}/{name}.png")


def open_job(page, served, namespace, name):
    page.goto(f"{served.url}#job={namespace.name}/{name}")
    expect(page.locator("#job-name")).to_have_text(name)


def test_why_task_19_of_40_failed_and_what_keeps_a_job_from_starting(page, user, viewer, namespace, slurm):
    slurm.backend(namespace)
    # Eleven later failures push that of task 19 out of the status.
    script = """
        case $JOBFERRY_INDEX.$JOBFERRY_ATTEMPT in
        3.*) exit 4 ;;
        19.*) echo "no reads in $SAMPLE" >&2; exit 3 ;;
        2?.1 | 30.1) exit 75 ;;
        esac"""
    array = {
        "items": [{"SAMPLE": f"sample-{n}", "NOTE": "hush"} for n in range(40)],
        "key": "SAMPLE",
        "parallelism": 20,
    }
    align = slurm.job(namespace, "align", script=script, array=array, retry=[{"exitCodes": [75], "limit": 1}])
    slurm.job(namespace, "long", command=["true"], queue="short", timeLimit="1h", array={"count": 2})
    needs = [{"name": "align", "condition": "Finished"}, {"name": "long"}, {"name": "absent"}]
    slurm.job(namespace, "report", command=["true"], dependsOn=needs)
    align.result()
    with board(user) as served:
        page.goto(served.url)
        row(page, "align").click()
        tasks = part(page, "Tasks").locator("li")
        expect(tasks.nth(1)).to_contain_text(re.compile("sample-19task 19Errorexit 3Log.*exit code 3"))
        expect(part(page, "Latest failed attempts")).to_contain_text("the task has succeeded since")
        picture(page, "array")
        page.get_by_label("Filter tasks").fill("E-19")
        expect(tasks).to_have_count(1)
        page.get_by_role("button", name="Log of sample-19", exact=True).click()
        expect(page.locator("#log-text")).to_have_text("no reads in sample-19")
        assert "hush" not in page.content()
        page.go_back()
        expect(page.locator("#log")).to_be_hidden()
        page.go_back()
        expect(page.locator("#details")).to_be_hidden()

        expect(row(page, "long")).to_contain_text("cannot start as asked")
        row(page, "long").click()
        expect(part(page, "State")).to_contain_text(
            "at most 5m, and the job asks for 1h. Lower spec.timeLimit"
        )
        expect(page.get_by_label("What to do")).to_contain_text("Edit the job's timeLimit")

        page.locator(".step", has_text="report").click()
        expect(part(page, "Depends on").locator("p")).to_have_text(
            [
                "It needs align to finish. That job is now Failed, Error.",
                "It needs long to succeed. That job is now Queued, Unschedulable.",
                "It needs absent to succeed. That job does not exist.",
            ]
        )
        expect(page.locator(".step[data-phase=Failed]")).to_contain_text("alignFailed 38/40")
        expect(page.locator(".graph path")).to_have_count(3)
        picture(page, "pipeline")
    with board(viewer) as served:
        open_job(page, served, namespace, "align")
        expect(part(page, "Tasks").locator("li").first).to_contain_text("Task 3Errorexit 4")
        expect(part(page, "Tasks")).to_contain_text("right to create JobAccesses")
        page.get_by_role("button", name="Log of Task 19", exact=True).click()
        expect(page.locator("#log-state")).to_contain_text("right to create JobAccesses")


def test_a_log_follows_and_each_attempt_and_pod_has_its_own(page, user, namespace, slurm):
    slurm.backend(namespace)
    gate, release = aside(slurm.gate)
    script = (
        f"echo try $JOBFERRY_ATTEMPT; [ $JOBFERRY_ATTEMPT = 2 ] || exit 1; {gate}; echo '<b>done'; exit 1"
    )
    retry = [{"limit": 1, "memoryFactor": 2}]
    twice = slurm.job(namespace, "twice", script=script, retry=retry, resources={"memory": "100Mi"})
    spec = {"script": "echo pod $JOBFERRY_INDEX; exit $((JOBFERRY_INDEX + 1))", "array": {"count": 2}}
    pods = namespace.job(PodTarget.job_fields | spec, "pods")
    twice.until(lambda status: status.get("attempts") and status["phase"] == "Running")
    with board(user) as served:
        open_job(page, served, namespace, "twice")
        page.get_by_role("button", name="Open the log").click()
        expect(page.locator("#log-text")).to_have_text("try 2")
        aside(release)
        expect(page.locator("#log-text")).to_have_text("try 2\n<b>done")
        expect(page.locator("#log-state")).to_contain_text("That is the end")
        picture(page, "log")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Log of attempt 1").click()
        expect(page.locator("#log-text")).to_have_text("try 1")
        page.keyboard.press("Escape")
        expect(part(page, "Job")).to_contain_text("Nodesnode1")

        twice.patch({"retry": [{"limit": 1, "memoryFactor": 2, "backoff": "1h"}]})
        twice.shows(reason="RetryBackoff")
        expect(row(page, "twice")).to_contain_text("try 4")

        pods.result()
        page.locator(".card", has_text="Pods").click()
        expect(page.locator("#rows .name")).to_have_text(["pods"])
        row(page, "pods").click()
        expect(part(page, "Tasks").locator("li").last).to_contain_text(re.compile("Task 1Errorexit 2Log.+"))
        page.get_by_role("button", name="Log of Task 1", exact=True).click()
        expect(page.locator("#log-text")).to_have_text("pod 1")
        page.keyboard.press("Escape")
        page.get_by_role("button", name="Usage").click()
        page.get_by_label("Rows").select_option("backend")
        expect(part(page, "Usage").locator("[data-title=Attempts]")).to_have_count(2)
        expect(part(page, "Usage").locator("tr", has_text="site")).to_contain_text(f"{namespace.name}site3")
        picture(page, "usage")


def test_the_list_of_all_namespaces_is_true_and_readable_at_any_size(page, cluster, namespace, slurm):
    default = {"annotations": {"jobferry.dev/default": "true"}}
    namespace.backend(
        {"type": "simulated", "simulated": {"queueTime": "1s", "runTime": "1h"}}, "dry", **default
    )
    namespace.backend({"type": "pool", "pool": {"members": ["dry"]}}, f"pool-{namespace.name}")
    broken = slurm.backend(namespace)
    for number in (10, 2, 1):
        namespace.job(
            {"backend": f"pool-{namespace.name}", "command": ["true"]}, f"align-liver-sample-{number}"
        )
    slurm.job(namespace, "asks-for-privileges", command=["true"], privileged=True)
    slurm.job(namespace, "waits-for-another", command=["true"], dependsOn=[{"name": "absent"}])
    leaving = slurm.job(namespace, "leaving", command=["true"], **slurm.held)
    leaving.shows(reason="Held")
    secret = broken.get()["spec"]["ssh"]["secretName"]
    broken.patch({"ssh": {"secretName": "absent"}})
    broken.shows("MissingReference")
    leaving.delete()
    namespace.schedule({"command": ["true"]}, schedule="30 2 29 2 *", timeZone="Europe/Oslo")
    namespace.schedule({"command": ["true"]}, "wrong", schedule="0 25 * * *")
    admin = Cli(cluster.control_plane.kubeconfig)
    with board(admin, "-A") as served:
        page.goto(f"{served.url}#namespace={namespace.name}&sort=name")
        expect(row(page, "leaving")).to_contain_text(
            "Its deletion waits for backend site, which is not ready"
        )
        card = page.locator(f'.card[data-backend="{namespace.name}/dry"]')
        expect(card.locator(".tag")).to_have_text([f"in {namespace.name}", "★ default backend"])
        page.locator("#privileged").click()
        expect(page.locator("#rows .whole")).to_have_text([f"{namespace.name}/asks-for-privileges"])
        page.locator("#privileged").click()
        for name, (width, height) in SIZES.items():
            page.set_viewport_size({"width": width, "height": height})
            if name == "laptop":
                row(page, "leaving").click()
                expect(part(page, "State")).to_contain_text("jobferry.dev/orphan")
                expect(part(page, "State")).not_to_contain_text("No operator")
            row(page, "align-liver-sample-1").scroll_into_view_if_needed()
            picture(page, name)
            assert (page.evaluate(CUT_OFF), page.locator("#jobs").bounding_box()["height"] > 250) == (
                [],
                True,
            )
            if name == "laptop":
                page.locator("#close").click()
        page.set_viewport_size({"width": 1280, "height": 720})
        pool = page.locator(".card", has_text=f"pool-{namespace.name}")
        expect(pool).to_contain_text("3 running")
        pool.click()
        expect(page.locator("#rows .whole > :last-child")).to_have_text(
            [f"align-liver-sample-{n}" for n in (1, 2, 10)]
        )
        page.get_by_role("button", name="Schedules").click()
        schedules = part(page, "Schedules").locator("tr", has_text=namespace.name)
        expect(schedules).to_have_text(
            [re.compile("Europe/OsloScheduled.*Feb"), re.compile("InvalidSchedule.*bad hour")]
        )
        picture(page, "schedules")
        page.set_viewport_size({"width": 390, "height": 844})
        picture(page, "schedules-phone")
    broken.patch({"ssh": {"secretName": secret}})
    with board(admin, "-n", "defualt") as served:
        page.goto(served.url)
        expect(page.locator("#empty")).to_contain_text("The namespace defualt does not exist")
