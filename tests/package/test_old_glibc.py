"""The tarball in a root that has glibc 2.28 and no other."""

import json
import subprocess
import tempfile

import pytest
from collector import until
from rig import SECOND, Job
from tool import findings


@pytest.fixture
def root(sandbox, sysroot, unpacked):
    words = [*sandbox, "--dev-bind", "/dev", "/dev", "--proc", "/proc", "--ro-bind", "/sys", "/sys"]
    words += ["--ro-bind", sysroot / "lib64", "/lib64", "--ro-bind", sysroot / "usr/bin", "/usr/bin"]
    words += ["--ro-bind", unpacked, "/opt/nccl-skew", "--bind", tempfile.gettempdir(), tempfile.gettempdir()]
    return list(map(str, words))


@pytest.fixture
def job(root, rig, sysroot, tmp_path):
    """What a job needs there. NCCL itself wants libstdc++, which the command has to do without."""
    launcher = list(root)
    for name in ("libstdc++.so.6", "libgcc_s.so.1"):
        launcher += ["--ro-bind", str(sysroot.parents[1] / "lib" / name), f"/usr/lib64/{name}"]
    for folder in (rig.build / "rig", rig.nccl.parent):
        launcher += ["--ro-bind", str(folder), str(folder)]
    env = {"LD_LIBRARY_PATH": "/opt/nccl-skew/lib", "NCCL_SKEW_DIR": str(tmp_path), "NCCL_ALLGATHERV_ENABLE": "0"}
    return lambda way, **more: Job(launcher=launcher, env=env | {way: "skew"}, **more)


@pytest.mark.parametrize("way", ["NCCL_PROFILER_PLUGIN", "NCCL_NET_PLUGIN"])
def test_it_records_and_reports_there(root, job, rig, tmp_path, way):
    assert subprocess.check_output([*root, "/usr/bin/getconf", "GNU_LIBC_VERSION"], text=True) == "glibc 2.28\n"
    rig.run(job(way, steps=30, late_host_us={1: 40_000}), tmp_path)
    command = [*root, "/opt/nccl-skew/bin/nccl-skew", "report", tmp_path, "--format", "json"]
    report = json.loads(subprocess.check_output(command))
    assert (report["job"]["collectives"], report["job"]["incomplete"]) == (60, 0)
    assert findings(report, "arrival_jitter")[0]["ranks"] == [1]


def test_the_writer_does_not_wait_by_the_system_clock(job, rig, tool, tmp_path):
    # To the kernel, deadlines on these hosts' clocks are an hour away, as after a step back.
    ahead = dict.fromkeys((0, 1), 3600 * SECOND)
    with rig.start(job("NCCL_PROFILER_PLUGIN", steps=1_000_000, clock_offset_ns=ahead), tmp_path) as running:
        running.until_all_say("nccl-skew: ")
        assert until(lambda: len(tool.dump(tmp_path, "operation")) > 100, timeout_s=60)
