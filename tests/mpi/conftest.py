import functools
import subprocess

import pytest


@pytest.fixture(scope="session")
def job(build, tmp_path_factory):
    """Gives a folder with the named job in traces/."""

    @functools.cache
    def simulate(name):
        folder = tmp_path_factory.mktemp("job")
        subprocess.run([build / "bin/simulate-job", folder / "traces", name], check=True)
        return folder

    return simulate
