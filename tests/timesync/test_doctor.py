"""`nccl-skew doctor`, with stand-ins for NCCL and PyTorch that the dynamic loader treats as it does the real ones."""

import json
import os
import subprocess
import sys
import time

import pytest
from fake_host import TAI, FakeHost, raw_now
from tool import lacking


def library(path, source, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", path, *flags], input=source.encode(), check=True)
    return path


def nccl(folder, version):
    source = f"int ncclGetVersion(int* version) {{ *version = {version}; return 0; }}"
    return library(folder / "libnccl.so.2", source, "-Wl,-soname,libnccl.so.2")


def pytorch(site, code):
    (site / "torch").mkdir(parents=True, exist_ok=True)
    (site / "torch/__init__.py").write_text(f"import ctypes, os\n__version__ = '2.9.0'\n_C = None\n{code}\n")
    return {"PYTHONPATH": site}


class Findings(dict):
    def worst(self, name):
        order = ["ok", "note", "warning", "fault"]
        check = max((c for c in self["checks"] if c["name"] == name), key=lambda c: order.index(c["status"]))
        return check["status"], f"{check['finding']} {check['mend']}"

    def has(self, name, status, *words):
        found, text = self.worst(name)
        assert (found, [word for word in words if word not in text]) == (status, []), text


@pytest.fixture
def doctor(build, tmp_path):
    usual = nccl(tmp_path / "system", 22809).parent

    def run(*words, status=0, mounts=None, launcher=(), **variables):
        env = {"PATH": os.environ["PATH"], "HOME": tmp_path, "NCCL_SKEW_PTP4L": "off", "NCCL_SKEW_CHRONY": "off"}
        env |= {"NCCL_SKEW_PHC": "off", "LD_LIBRARY_PATH": usual, **variables}
        choice = [] if {"--python", "--nccl"} & set(words) else ["--nccl", "libnccl.so.2"]
        command = [*launcher, build / "bin/nccl-skew", "doctor", "--format", "json", *choice, *words]
        if mounts:
            if subprocess.run(["unshare", "-m", "true"], capture_output=True).returncode:
                lacking("a mount namespace needs root")
            command = ["unshare", "-m", "sh", "-ec", f'{mounts}; exec "$@"', "sh", *command]
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        if status not in (0, 3):
            return done.stderr
        found = Findings(json.loads(done.stdout))
        assert all((check["mend"] is None) == (check["status"] == "ok") for check in found["checks"])
        return found

    return run


def test_the_nccl_is_the_one_that_pytorch_is_bound_to(doctor, tmp_path):
    site = tmp_path / "site packages"
    own = nccl(site / "nvidia/nccl/lib", 22605)
    rpath = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/../../nvidia/nccl/lib"
    source = "int ncclGetVersion(int*); int use(int* v) { return ncclGetVersion(v); }"
    library(site / "torch/lib/libtorch_cuda.so", source, "-xnone", own, rpath)
    env = pytorch(site, "print('noise', end='')\nctypes.CDLL(os.path.dirname(__file__) + '/lib/libtorch_cuda.so')")

    found = doctor("--python", sys.executable, "--fail-on", "fault", status=3, **env)
    assert found["nccl"] == {"version": 22605, "path": str(own), "pytorch": "2.9.0"}
    found.has("nccl", "fault", "does not use the 2.28.9 on the library path", "LD_PRELOAD")
    mended = doctor("--python", sys.executable, LD_PRELOAD=nccl(tmp_path / "new", 23007), **env)
    assert mended["nccl"]["version"] == 23007


@pytest.mark.parametrize(
    ("code", "status", "words"),
    [
        ("", "warning", "built without NCCL"),
        ("raise ImportError('no libcudnn')", "fault", "no libcudnn"),
        ("os.abort()", "fault", "crashed"),
    ],
)
def test_a_pytorch_that_gives_no_nccl_is_explained(doctor, tmp_path, code, status, words):
    found = doctor("--python", sys.executable, **pytorch(tmp_path / "site", code))
    found.has("pytorch", status, words)
    assert found["nccl"]["version"] == 22809


def test_wrong_names_are_refused(doctor):
    doctor("--python", "/no/such/python").has("pytorch", "fault", "cannot run /no/such/python")
    assert "is not NCCL" in doctor("--nccl", "libm.so.6", status=1)
    assert "--ranks" in doctor("--ranks", "1.5", status=2)


@pytest.mark.parametrize(("version", "status"), [(22809, "ok"), (22907, "note"), (23203, "note"), (23300, "fault")])
def test_the_broadcast_fault_and_its_mend(doctor, tmp_path, version, status):
    chosen = ("--nccl", nccl(tmp_path / "other", version))
    doctor(*chosen).has("broadcast", status)
    doctor(*chosen, NCCL_ALLGATHERV_ENABLE="0").has("broadcast", "ok")
    (tmp_path / ".nccl.conf").write_text("# the site's\nNCCL_ALLGATHERV_ENABLE=0\n")
    doctor(*chosen).has("broadcast", "ok")
    doctor(*chosen, NCCL_ALLGATHERV_ENABLE="1").has("broadcast", status)


def test_whether_nccl_would_find_the_plugin(doctor, build, tmp_path):
    plugin = build / "lib/libnccl-profiler-skew.so"
    found = {"LD_LIBRARY_PATH": f"{build / 'lib'}:{tmp_path / 'system'}"}
    doctor().has("plugin", "warning", "nccl-skew env")
    doctor(NCCL_PROFILER_PLUGIN="skew").has("plugin", "fault", f"Add {plugin.parent} to LD_LIBRARY_PATH")
    doctor(NCCL_PROFILER_PLUGIN="skew", **found).has("plugin", "ok", str(plugin))
    doctor(NCCL_NET_PLUGIN="skew", **found).has("plugin", "ok", "libnccl-net-skew.so")
    doctor(LD_PRELOAD=plugin).has("plugin", "ok")
    doctor(NCCL_PROFILER_PLUGIN=plugin, NCCL_SKEW_ENABLE="0").has("plugin", "warning", "idle")
    doctor("--nccl", nccl(tmp_path / "old", 22707), NCCL_PROFILER_PLUGIN=plugin).has("plugin", "fault", "by its path")
    (tmp_path / ".nccl.conf").write_text("NCCL_NET_PLUGIN=ofi\n")
    doctor(NCCL_NET_PLUGIN="skew", **found).has("plugin", "fault", "NCCL_SKEW_NET=ofi")
    assert not (tmp_path / "nccl-skew-traces").exists()


def test_competing_profilers(doctor, tmp_path):
    doctor().has("profiler", "ok")
    doctor(NCCL_PROFILER_PLUGIN="inspector").has("profiler", "fault", "NCCL_SKEW_CHAIN=inspector")
    doctor(NCCL_SKEW_CHAIN="inspector").has("profiler", "warning", "no profiler that loads")
    library(tmp_path / "system/libnccl-profiler-inspector.so", "int ncclProfiler_v5;")
    doctor(NCCL_SKEW_CHAIN="inspector").has("profiler", "ok", "pass events on")
    library(tmp_path / "system/libnccl-profiler.so", "int ncclProfiler_v5;")
    doctor(NCCL_PROFILER_PLUGIN="skew").has("profiler", "warning", "displace")
    doctor(NCCL_NET_PLUGIN="skew").has("profiler", "fault", "wins over")


@pytest.mark.parametrize(("size", "status"), [("64m", "fault"), ("256m", "warning"), ("1g", "ok")])
def test_shared_memory(doctor, size, status):
    doctor(mounts=f"mount -t tmpfs -o size={size} none /dev/shm").has("shm", status)


def test_cpus_are_counted_against_ranks(doctor):
    one = ("taskset", "-c", str(min(os.sched_getaffinity(0))))
    doctor(launcher=one, CUDA_VISIBLE_DEVICES="0,1,2,3").has("cpus", "warning", "for 4 ranks", "at least 8 CPUs")
    groups = subprocess.run(["findmnt", "-nl", "-t", "cgroup,cgroup2", "-o", "TARGET"], capture_output=True, text=True)
    quota = "echo 50000 100000 > cpu.max; echo 50000 > cpu.cfs_quota_us; echo 100000 > cpu.cfs_period_us"
    covered = "; ".join(f"mount -t tmpfs none {path}; (cd {path}; {quota})" for path in groups.stdout.split())
    if covered:
        doctor("--ranks", "1", mounts=covered).has("cpus", "warning", "quota allows 0.5 CPUs")


def test_a_trace_folder_that_would_not_last(doctor, tmp_path):
    doctor(NCCL_SKEW_COLLECTOR="127.0.0.1:7420").has("folder", "ok", "collector")
    (tmp_path / "file").touch()
    doctor("--dir", "file/traces").has("folder", "fault", "is not a folder")
    for name in ("a b", "lower", "kubernetes.io~empty-dir", "volume"):
        (tmp_path / name).mkdir()
    place = {"NCCL_SKEW_DIR": tmp_path / "a b/new/traces"}
    doctor(mounts="mount -t tmpfs none 'a b'", **place).has("folder", "warning", "in memory")
    doctor(mounts="mount -t tmpfs -o ro none 'a b'", **place).has("folder", "fault", "Read-only")
    doctor(mounts="mount --bind kubernetes.io~empty-dir 'a b'", **place).has("folder", "warning", "with the pod")
    layers = "mount -t tmpfs none volume; mkdir volume/u volume/w; mount -t overlay none 'a b' -o "
    layers += "lowerdir=lower,upperdir=volume/u,workdir=volume/w"
    doctor(mounts=layers, **place).has("folder", "warning", "with the container")


def test_phc_access(doctor, build, tmp_path):
    host = FakeHost(tmp_path / "host", build)
    env = host.env | {"NCCL_SKEW_PHC": "auto"}
    doctor(**env).has("phc", "note", "no PTP hardware clock")
    doctor(**env).has("sync", "note", "Neither ptp4l nor chronyd")
    for state, offset, status, words in (
        ("running", TAI, "ok", "/dev/ptp0"),
        ("running", 5 * 10**9, "note", "not disciplined"),
        ("forbidden", TAI, "warning", "udev"),
        ("frozen", TAI, "warning", "stalled"),
    ):
        host.clock(0, time.time_ns() - raw_now() + offset, 0, "extended", state)
        doctor(**env).has("phc", status, words)
    doctor(**env | {"NCCL_SKEW_PHC": "eth9"}).has("phc", "warning", "names no device")
