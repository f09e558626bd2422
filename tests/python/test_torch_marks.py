"""nccl_skew.torch on real PyTorch, on the CPU. tests/rig/test_host_causes.py takes its marks on to a report."""

import functools
import json
import os
import subprocess
from pathlib import Path

import pytest
from torch_job import PYTHON, count_gpus

HERE = Path(__file__).parent
PASSES = ["forward", "backward", "optimizer", "optimizer"]


@functools.cache
def train(how):
    if count_gpus() is None:
        pytest.skip("there is no PyTorch")
    env = os.environ | {"PYTHONPATH": str(HERE.parents[1] / "python"), "GLOO_SOCKET_IFNAME": "lo"}
    return json.loads(subprocess.check_output([PYTHON, "-B", HERE / "torch_marks.py", how], env=env))


@pytest.mark.parametrize("how", ["found", "given", "recomputed", "compiled", "ddp"])
def test_every_step_and_pass_is_marked_and_the_job_is_unchanged(how):
    run = train(how)
    steps = [mark for step in range(7, 11) for mark in (step, "data_loader", *PASSES)]
    assert run["marks"] == [steps[0], "data_loader", *steps[1:], 11, "data_loader"]
    assert run["losses"] == train("detached")["losses"]
    assert run["graphs"] <= 2 and run["hooks_left"] == 0


def test_the_users_own_count_of_steps_wins():
    assert [mark for mark in train("counted")["marks"] if isinstance(mark, int)] == [7, 100, 101, 102, 103]
