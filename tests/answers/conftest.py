import shutil

import pytest
from answers import exact

from active_rmi import Campaign


@pytest.fixture(scope="session")
def bumps(tmp_path_factory):
    """Tests share it, and must add no run."""
    return exact.told(tmp_path_factory.mktemp("bumps"), exact.bump, 24, exact.config())


@pytest.fixture
def own_bumps(bumps, tmp_path):
    return Campaign.open(shutil.copytree(bumps.folder, tmp_path / "bumps"))
