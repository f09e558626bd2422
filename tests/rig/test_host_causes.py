"""Why a host was late, with each cause planted for real in a Python job on real NCCL."""

import pytest
from host_causes import CAUSES, cpu_controller, plant, python_job
from tool import lacking
from torch_job import PYTHON, count_gpus

# A rank that is denied a CPU loses the time in whichever phase the scheduler stops it, or fails to wake it.
ANY_PHASE = ["data_loader", "backward"]
PHASES = {
    "cpu_contention": ANY_PHASE,
    "cpu_throttled": ANY_PHASE,
    "io": ["backward"],
    "gc": ["gc"],
    "data_loader": ["data_loader"],
    "own_code": ["tokenize"],
}


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_named(rig, tmp_path, cause):
    if cause == "cpu_throttled" and cpu_controller() is None:
        lacking("no cgroup with a CPU quota can be made")
    finding = plant(rig, tmp_path, cause, culprit=1, stall_ms=60)
    assert (finding["origin"], finding["host_cause"]) == ("host", cause), finding
    assert finding["group"] == "data-parallel group" and 1200 <= finding["step"] < 1230
    assert ("drain" in finding["advice"]) == (cause not in ("gc", "cpu_throttled"))
    assert finding["phase"] in PHASES[cause]
    assert (
        finding["context"][0] == f"It was worst in data-parallel group, step {finding['step']:,}, {finding['phase']}."
    )


def test_without_the_sampler_the_jobs_own_code_is_not_blamed(rig, tool, tmp_path):
    job = python_job(rig.build, tmp_path, "io", 1, stall_ms=60)
    job.env["NCCL_SKEW_THREADS"] = "0"
    rig.run(job, tmp_path)
    assert tool.dump(tmp_path / "traces", "thread_activity") == []
    assert tool.report(tmp_path / "traces")["findings"][0]["host_cause"] == "unknown"


@pytest.mark.parametrize(("cause", "phase"), [("gc", "gc"), ("data_loader", "data_loader"), ("io", "backward")])
def test_pytorchs_hooks_give_the_marks(rig, tmp_path, cause, phase):
    if count_gpus() is None:
        pytest.skip("there is no PyTorch")
    # Enough stalls to stand out beside the few that a busy machine gives every rank.
    finding = plant(rig, tmp_path, cause, culprit=1, stall_ms=150, every=5, steps=100, python=PYTHON, torch=1)
    assert (finding["host_cause"], finding["phase"]) == (cause, phase), finding
    assert finding["step"] in range(1200, 1300, 5)
