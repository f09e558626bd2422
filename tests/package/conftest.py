import subprocess
from pathlib import Path

import pytest
from rig import Rig
from tool import lacking


@pytest.fixture(scope="session")
def checkout():
    return Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def rig(build, request):
    if not (build / "rig/rig-job").exists():
        pytest.skip("the rig is not built")
    return Rig(build, request.config.getoption("--nccl"))


@pytest.fixture(scope="session")
def sandbox():
    """The start of a command that runs with mounts of its own."""
    words = ["bwrap", "--die-with-parent"]
    trial = subprocess.run([*words, "--dev-bind", "/", "/", "true"], capture_output=True, text=True)
    if trial.returncode != 0:
        lacking(trial.stderr.strip())
    return words


@pytest.fixture(scope="session")
def arch(build):
    if not build.name.startswith("package-"):
        pytest.skip("this belongs to `scripts/test package` or `scripts/test aarch64`")
    return build.name.removeprefix("package-")


@pytest.fixture(scope="session")
def sysroot(checkout, arch):
    return checkout / f"build/deps/gcc-{arch}/{arch}-conda-linux-gnu/sysroot"


@pytest.fixture(scope="session")
def wheel(checkout, arch):
    (path,) = (checkout / "build/dist").glob(f"*-py3-none-manylinux_2_28_{arch}.whl")
    return path


@pytest.fixture(scope="session")
def unpacked(checkout, arch, tmp_path_factory):
    """The tarball's one folder, in a place with a space in its name."""
    (path,) = (checkout / "build/dist").glob(f"*-linux-{arch}.tar.gz")
    folder = tmp_path_factory.mktemp("any where")
    subprocess.run(["tar", "-xf", path, "-C", folder], check=True)
    (top,) = folder.iterdir()
    return top
