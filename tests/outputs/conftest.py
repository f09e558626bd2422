import sys
from pathlib import Path

import pytest
from tool import lacking
from viewers import simulate, write_hostile_job

PACKAGES = Path(__file__).parents[2] / "build/deps/viewers"  # needs.sh fills it
sys.path.append(str(PACKAGES))


@pytest.fixture(scope="session")
def packages():
    if not (PACKAGES / "complete").exists():
        lacking("scripts/test installs Playwright, DuckDB and Perfetto's trace processor")
    return PACKAGES


@pytest.fixture(scope="session")
def job(build, tmp_path_factory):
    return simulate(build, tmp_path_factory.mktemp("job"), 16, 60)


@pytest.fixture(scope="session")
def hostile_job(tmp_path_factory):
    return write_hostile_job(tmp_path_factory.mktemp("hostile") / "<b>")
