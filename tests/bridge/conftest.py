import pytest


@pytest.fixture
def link(tmp_path):
    """Where an emulated sensor's port appears."""
    return tmp_path / "port"
