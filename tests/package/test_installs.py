"""Each way of installing, then real launchers and real NCCL, with the sources and the build out of sight."""

import functools
import http.server
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from rig import NCCL_SETTINGS
from test_contents import FATBIN
from tool import Tool, findings

LIBRARIES = "libasio-dev libcli11-dev libfmt-dev libsimdjson-dev libsodium-dev libsqlite3-dev libxxhash-dev libzstd-dev"
LIBRARIES += " prometheus-cpp-dev zlib1g-dev"


def pip_install(folder, what, launcher=(), **env):
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([*launcher, folder / "bin/pip", "install", what], check=True, cwd=folder, env=os.environ | env)
    return folder


@pytest.fixture(scope="module")
def from_tarball(unpacked):
    return unpacked


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return pip_install(tmp_path_factory.mktemp("wheel"), wheel, PIP_NO_INDEX="1")


@pytest.fixture(scope="module")
def mirror(checkout):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=checkout / "build/deps/mirror")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture(scope="module")
def bare_machine(sandbox):
    """This machine without CUDA, and without the headers of the libraries that we use."""
    files = subprocess.check_output(["dpkg", "--listfiles", *LIBRARIES.split()], text=True).splitlines()
    hidden = {path for path in map(Path, files) if path.parent == Path("/usr/include")}
    hidden -= set(Path("/usr/include").glob("*-linux-gnu"))
    hidden |= {path.resolve() for path in Path("/usr/local").glob("cuda*")}
    words = [*sandbox, "--dev-bind", "/", "/", "--unsetenv", "CUDA_HOME"]
    for path in hidden:
        words += ["--tmpfs", path] if path.is_dir() else ["--ro-bind", "/dev/null", path]
    return words


@pytest.fixture(scope="module")
def from_git(arch, checkout, bare_machine, mirror, tmp_path_factory):
    """What is committed, built with the system's compiler."""
    return pip_install(
        tmp_path_factory.mktemp("git"), f"git+{checkout.as_uri()}", bare_machine, NCCL_SKEW_MIRROR=mirror
    )


@pytest.fixture
def shell(sandbox, rig, checkout, tmp_path):
    """Runs a script with that installation on its PATH, and only loopback. ./train is a rank, and rank 1 is late."""
    (tmp_path / "train").write_text(
        "#!/bin/sh\nrank=${RANK:-$OMPI_COMM_WORLD_RANK}\nexport RIG_HOST_DELAY_US=$((rank * 40000))\n"
        f"RANK=$rank WORLD_SIZE=2 LOCAL_RANK=$rank exec {rig.build}/rig/rig-job train 30\n"
    )
    (tmp_path / "train").chmod(0o755)
    words = [*sandbox, "--dev-bind", "/", "/", "--unshare-net", "--tmpfs", checkout]
    for folder in (checkout / "build/deps", rig.build / "rig"):
        words += ["--ro-bind", folder, folder]

    def run(prefix, script):
        env = NCCL_SETTINGS | {
            "PATH": f"{prefix}/bin:/usr/bin:/bin:{checkout}/build/deps/torch/bin",
            "HOME": tmp_path,
            "LD_LIBRARY_PATH": f"{rig.build}/rig:{rig.nccl.parent}",
            "RIG_LAYOUT": rig.layout,
            "RIG_RENDEZVOUS": tmp_path / "id",
        }
        done = subprocess.run(
            [*words, "sh", "-ec", script], env=env, cwd=tmp_path, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def check_report(prefix, traces):
    report = Tool(prefix / "bin/nccl-skew").report(traces)
    assert (report["job"]["ranks"], report["job"]["collectives"], report["job"]["incomplete"]) == (2, 60, 0)
    assert findings(report, "arrival_jitter")[0]["ranks"] == [1]


@pytest.mark.parametrize("way", ["from_tarball", "from_wheel", "from_git"])
def test_run_with_torchrun_names_the_late_rank(request, shell, tmp_path, way):
    prefix = request.getfixturevalue(way)
    output = shell(prefix, "nccl-skew run -- torchrun --master-addr 127.0.0.1 --nproc-per-node 2 --no-python ./train")
    assert "1. rank 1 on " in output
    check_report(prefix, tmp_path / "nccl-skew-traces")


@pytest.mark.parametrize("way", ["from_wheel", "from_git"])
def test_the_demo_and_the_python_package_need_nothing_else(request, shell, way):
    prefix = request.getfixturevalue(way)
    assert shell(prefix, "nccl-skew demo --dir example").startswith("1. rank 3 on node1")
    script = "import nccl_skew; print(nccl_skew.report('example').findings[0].host_cause)"
    assert shell(prefix, f'PATH= {prefix}/bin/python -c "{script}"') == "gc\n"


def test_env_with_mpirun_names_the_late_rank(from_wheel, shell, tmp_path):
    script = """
        eval "$(nccl-skew env --dir traces)"
        mpirun --allow-run-as-root --oversubscribe -n 2 \\
          -x LD_LIBRARY_PATH -x NCCL_PROFILER_PLUGIN -x NCCL_SKEW_DIR ./train
    """
    shell(from_wheel, script)
    check_report(from_wheel, tmp_path / "traces")


def test_the_build_without_cuda_lacks_the_probe(from_git):
    assert FATBIN not in (from_git / "libexec/nccl-skew/libnccl-profiler-skew.so").read_bytes()


@pytest.mark.parametrize("option", ["--target", "--prefix"])
def test_the_plugin_is_found_after_an_install_to_a_folder(wheel, tmp_path, option):
    subprocess.run([sys.executable, "-m", "pip", "install", "--no-index", option, tmp_path, wheel], check=True)
    assert f"={tmp_path}/libexec/nccl-skew" in Tool(tmp_path / "bin/nccl-skew")("env").stdout


def test_uninstalling_leaves_nothing(wheel, tmp_path):
    pip_install(tmp_path, wheel, PIP_NO_INDEX="1")
    assert shutil.which("nccl-skew", path=tmp_path / "bin")
    subprocess.run([tmp_path / "bin/pip", "uninstall", "--yes", "nccl-skew"], check=True)
    assert not list(tmp_path.rglob("*skew*"))
