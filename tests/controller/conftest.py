"""The tests here run the real controller in process, on the rig of tests/rig, and start no server."""

import logging

import pytest

from tests.rig.world import World


@pytest.fixture
def world(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "jobferry")
    world = World(tmp_path, monkeypatch)
    yield world
    world.close()
    assert [record.message for record in caplog.get_records("call") if record.levelno >= logging.ERROR] == []


@pytest.fixture
def operator(world):
    return world.operator()


@pytest.fixture
def namespace(world, operator):
    return world.namespace("lab")


@pytest.fixture
def slurm(world):
    return world.slurm("hpc")


@pytest.fixture
def backend(namespace, slurm):
    return slurm.backend(namespace)


@pytest.fixture
def run(namespace, slurm, backend):
    return lambda name=None, **spec: slurm.job(namespace, name, **spec)
