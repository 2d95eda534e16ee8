import pytest

from tests.rig import MOSQUITTO
from tests.site.secured import SecuredRig


@pytest.fixture
def secured(tmp_path):
    if not MOSQUITTO:
        pytest.skip("Mosquitto is not installed")
    with SecuredRig(tmp_path) as rig:
        yield rig
    logs = [service.log for service in rig.services]
    print(*(log[-3000:] for log in logs), sep="\n----\n")  # shown when the test fails
    assert not any("Traceback" in log for log in logs)
