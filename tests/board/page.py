"""Finds the parts of the page."""

from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from tests.harness.waiting import PATIENCE

expect.set_options(timeout=PATIENCE * 1000)


def aside(call, *arguments):
    """For a login, which needs an event loop of its own."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(call, *arguments).result()


def row(page, name):
    return page.locator(f'[role=row][id$="/{name}"]')


def part(page, title):
    return page.get_by_role("region", name=title, exact=True)
