import contextlib
import dataclasses

import pytest
from rig import Rig


@pytest.fixture(scope="session")
def rig(build, request):
    return Rig(build, request.config.getoption("--nccl"))


@pytest.fixture
def start(rig, build, tmp_path):
    """Starts a job with the plugin, as `nccl-skew env --all-ranks` sets it up. Its traces go to tmp_path."""
    plugin = {
        "NCCL_PROFILER_PLUGIN": "skew",
        "LD_LIBRARY_PATH": str(build / "lib"),
        "NCCL_SKEW_DIR": str(tmp_path),
        "NCCL_ALLGATHERV_ENABLE": "0",
    }
    with contextlib.ExitStack() as jobs:
        yield lambda job: jobs.enter_context(rig.start(dataclasses.replace(job, env=plugin | dict(job.env)), tmp_path))


@pytest.fixture
def record(start):
    """Runs such a job to its end."""
    return lambda job, check=True: start(job).wait(check)
