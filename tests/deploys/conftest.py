import pytest

from tests.deploys.releases import Releases


@pytest.fixture
def shop():
    return Releases()
