from contextlib import closing

import pytest
from faults.rig import Rig
from faults.sandbox import lacking, private_network


@pytest.fixture
def rig(tmp_path):
    with closing(Rig(tmp_path)) as made:
        yield made


@pytest.fixture
def network():
    if reason := lacking():
        pytest.skip(reason)
    with private_network() as inside:
        yield inside
