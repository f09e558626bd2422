from pathlib import Path

import pytest
from time_daemons import network  # noqa: F401 (a fixture)
from tool import Tool, lacking


def pytest_addoption(parser):
    parser.addoption("--build", type=Path, default=Path("build/release"), help="the build folder")
    parser.addoption("--nccl", type=Path, help="a libnccl.so.2 for the rig, in place of the one it was built with")


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """A collector keeps its key there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield Path.home()


@pytest.fixture(scope="session")
def build(request):
    return request.config.getoption("--build").resolve()


@pytest.fixture(scope="session")
def tool(build):
    return Tool(build / "bin/nccl-skew")


@pytest.fixture(scope="session")
def unpacked():
    def find(name):
        folder = Path(__file__).resolve().parents[1] / "build/deps" / name
        if not (folder / "complete").exists():
            lacking(f"{name} is not in build/deps, where scripts/test puts it")
        return folder

    return find
