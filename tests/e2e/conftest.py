import pytest

from tests.kit.island import Island
from tests.kit.model import Model
from tests.kit.programs import lacking, program
from tests.kit.world import PILLION, World


@pytest.fixture
def island():
    island = Island(program("unshare"), program("nsenter"))
    if not island.listener:
        lacking("network namespaces")
    yield island
    island.close()


@pytest.fixture
def installed():
    return PILLION


@pytest.fixture
def world(tmp_path, island, installed):
    world = World(tmp_path, installed)
    world.prefix = island.prefix
    yield world
    world.close()


@pytest.fixture
def model(island):
    model = Model(island.listener)
    yield model
    model.close()
