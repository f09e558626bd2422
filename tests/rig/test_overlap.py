"""Real NCCL on a side stream. A delay's price is checked against the same job's run time without it."""

import contextlib
import os
import re
import signal

import pytest
from rig import Job

STEPS = 25


@pytest.fixture
def alone():
    """On busy cores the rig takes milliseconds to start a queued kernel. A GPU does not, so that is priced as work."""

    def tell_background(number):
        with contextlib.suppress(KeyError, ProcessLookupError):
            os.killpg(int(os.environ["NCCL_SKEW_TEST_BACKGROUND"]), number)

    tell_background(signal.SIGSTOP)
    yield
    tell_background(signal.SIGCONT)


@pytest.fixture
def timed(alone, record, tmp_path):
    def run(name, **faults):
        job = Job("overlap", ranks=3, steps=STEPS, env={"NCCL_SKEW_DIR": str(tmp_path / name)}, **faults)
        return max(map(float, re.findall(r"took (\S+) s", record(job).log)))

    return run


@pytest.mark.parametrize(
    "fault",
    [
        {"rank_env": {1: {"RIG_LAYER_US": "30000"}}},
        {"late_host_us": {1: 60_000}},
        {"late_gpu_us": {1: 15_000}},  # every bucket waits for it, but compute hides all but the last
    ],
    ids=["slow-gpu", "loader-stall", "hidden-wait"],
)
def test_the_price_of_a_delay_is_the_change_in_run_time(timed, tool, tmp_path, fault):
    def pair(number):
        gain = timed(f"delayed{number}", **fault) - timed(f"healthy{number}")
        report = tool.report(tmp_path / f"delayed{number}")
        measured = gain * 1e9 / (report["job"]["end_ns"] - report["job"]["begin_ns"])
        late = report["findings"][0]
        assert (late["cause"], late["ranks"]) == ("arrival_jitter", [1])
        assert report["steps"]["operations"] == 4
        return late["lost_share"] - measured, measured, late

    # The machine may be slower in one run of a pair, so the pair with the median error is judged.
    _, measured, late = sorted(map(pair, range(3)), key=lambda found: found[0])[1]
    print(f"measured {measured:.3f}, lost_share {late['lost_share']:.3f}, share_of_run {late['share_of_run']:.3f}")
    assert late["lost_share"] == pytest.approx(measured, abs=0.05)
    assert late["lost_share_lower"] <= measured <= late["lost_share_upper"]
