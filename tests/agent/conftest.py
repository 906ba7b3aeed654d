import functools

import pytest

from tests.kit.cast import Cast
from tests.kit.client import Client
from tests.kit.model import Model


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
def cast(model):
    return Cast(model)


@pytest.fixture
def session(project, model):
    return functools.partial(Client.open, project, model)
