import pytest
from adapters.kit import FAKE_SLURM, Commands


@pytest.fixture
def queue(tmp_path, monkeypatch):
    return Commands(tmp_path, monkeypatch, FAKE_SLURM)
