"""Asks a batch system with its driver's own command lines."""

import asyncio
from dataclasses import astuple

from jobferry.api.token import Token
from jobferry.backends.contract import Handle
from jobferry.transport.shell import Shell
from tests.recorder.names import token


class _Transport:
    after_profile = ""

    def __init__(self, login):
        self._login = login

    async def run(self, command, stdin):
        return (await self._login.run(command, stdin)).stdout


def ask(login, driver, steps):
    replies = asyncio.run(Shell(_Transport(login)).run(steps, login=True, prelude=driver.prelude))
    return {name: astuple(reply) for name, reply in replies.items()}


def questions(driver, ids):
    """The steps of each kind of call, about the jobs with these ids."""
    handles = [Handle(token=Token(token("any")), namespace="lab", name="job", native_id=one) for one in ids]
    return {
        "probe": driver.probe_steps(),
        "listing": driver.listing_steps(),
        "history": driver.history_steps(handles),
        "capacity": driver.capacity_steps(),
    }
