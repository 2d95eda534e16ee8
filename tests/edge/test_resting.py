import time

from tests.rig import Rig
from tests.waiting import wait_for


def test_a_resting_node_reports_a_lost_sensor_at_once_and_takes_no_silence_for_a_pause(tmp_path):
    with Rig(tmp_path, window="1d") as rig:
        rig.broker()
        listener = rig.listener()
        rig.gateway()
        node = rig.node("a")

        def state():
            return [s["sensors"]["a-dust"]["state"] for s in listener.on("/node/a/status") if s["online"]][-1:]

        wait_for(lambda: state() == ["ok"])
        node.sensors[0].unplug()
        wait_for(lambda: state() == ["missing"], 20)  # a routine status is a minute away
        rested_at = time.monotonic() + 6
        wait_for(lambda: time.monotonic() > rested_at)
        assert "stood still" not in node.log
