import subprocess

import pytest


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
