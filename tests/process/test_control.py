import pytest

from autolaunch.process.control import Control


@pytest.mark.timeout(20)
def test_a_pause_whose_time_runs_out_before_it_waits_still_ends():
    control = Control()
    for _ in range(1000):
        control.wake()
        control.pause(60)
        control.pause(1e-9)
        control.pause(1e-6)
    assert not control.stopping
