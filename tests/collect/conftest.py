import subprocess
from pathlib import Path

import pytest
from tool import lacking


@pytest.fixture(scope="session")
def traces(build, tmp_path_factory):
    """A simulated job: rank 3 on node1 is late, and node2's clock is ahead."""
    folder = tmp_path_factory.mktemp("simulated")
    subprocess.run([build / "bin/simulate-job", folder], check=True)
    return folder


@pytest.fixture(scope="session")
def send(build, traces):
    def run(address, *words, env=None):
        subprocess.run([build / "bin/send-traces", address, traces, *words], check=True, capture_output=True, env=env)

    return run


@pytest.fixture(scope="session")
def unpacked():
    def find(name):
        folder = Path(__file__).resolve().parents[2] / "build/deps" / name
        if not (folder / "complete").exists():
            lacking(f"{name} is not in build/deps, where scripts/test puts it")
        return folder

    return find
