import dataclasses

import pytest
from rig import Rig


@pytest.fixture(scope="session")
def rig(build, request):
    return Rig(build, request.config.getoption("--nccl"))


@pytest.fixture
def record(rig, build, tmp_path):
    """Runs a job with the plugin, as `nccl-skew env` sets it up. Its traces go to tmp_path."""

    def run(job, check=True):
        plugin = {
            "NCCL_PROFILER_PLUGIN": "skew",
            "LD_LIBRARY_PATH": str(build / "lib"),
            "NCCL_SKEW_DIR": str(tmp_path),
            "NCCL_ALLGATHERV_ENABLE": "0",
        }
        env = {name: value for name, value in (plugin | dict(job.env)).items() if value is not None}
        return rig.run(dataclasses.replace(job, env=env), tmp_path, check)

    return run
