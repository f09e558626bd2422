"""The three ways in, and what the job sees of them."""

import re
import subprocess

import pytest
from rig import Job
from tool import warned

OFF = {"NCCL_PROFILER_PLUGIN": None}


def behaviour(run):
    """The job's results, and the network and transports that NCCL chose."""
    return sorted(re.findall(r"rank \d+ digest \d+|Using network \w+|Channel \S+ : .* via \S+", run.log))


@pytest.mark.parametrize("site", [False, True], ids=["nccl-sockets", "site-plugin"])
def test_every_way_records_everything_and_changes_nothing(record, tool, build, tmp_path, site):
    libraries = tmp_path / "site"
    libraries.mkdir()
    if site:
        (libraries / "libnccl-net.so").symlink_to(build / "rig/libnccl-net-loopback.so")
    common = {"NCCL_DEBUG": "INFO", "LD_LIBRARY_PATH": f"{build / 'lib'}:{libraries}"}
    plain = behaviour(record(Job("every-operation", steps=2, ranks=2, env=common | OFF)))
    assert f"Using network {'Loopback' if site else 'Socket'}" in plain
    assert not list(tmp_path.glob("*.skew"))

    ways = {
        "profiler": {},
        "preload": OFF | {"LD_PRELOAD": str(build / "lib/libnccl-profiler-skew.so"), "LD_LIBRARY_PATH": str(libraries)},
        "net": OFF | {"NCCL_NET_PLUGIN": "skew"},
    }
    for way, env in ways.items():
        traces = tmp_path / way
        run = record(Job("every-operation", steps=2, ranks=2, env=common | env | {"NCCL_SKEW_DIR": str(traces)}))
        assert behaviour(run) == plain, way
        job = tool.report(traces)["job"]
        # Five collectives, three grouped, two messages and an all-to-all. A split of one rank runs nothing.
        assert (job["collectives"], job["incomplete"], job["dropped_records"]) == (22, 0, 0), way


def test_the_net_plugin_wraps_the_one_it_is_told_to(record, tmp_path):
    env = OFF | {"NCCL_NET_PLUGIN": "skew", "NCCL_SKEW_NET": "absent,loopback", "NCCL_DEBUG": "INFO"}
    assert "Using network Loopback" in record(Job(steps=1, env=env)).log
    assert len(list(tmp_path.glob("*.skew"))) == 2


def test_preloading_is_inert_without_nccl(build, tmp_path):
    env = {"LD_PRELOAD": str(build / "lib/libnccl-profiler-skew.so")}
    done = subprocess.run(["/bin/ls", "/proc/self/task"], env=env, cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, len(done.stdout.split()), done.stderr) == (0, 1, "")
    assert not list(tmp_path.iterdir())


def test_with_no_settings_it_says_once_where_it_writes(record, tmp_path):
    for output in record(Job(steps=1, env={"NCCL_SKEW_DIR": None})).outputs:
        (path,) = re.findall(r"^nccl-skew: (?:writing )?(.*)", output, re.MULTILINE)
        assert path in map(str, (tmp_path / "nccl-skew-traces").iterdir())


def test_an_unwritable_folder_does_not_stop_the_job(record):
    for output in record(Job(steps=2, env={"NCCL_SKEW_DIR": "/dev/null/traces"})).outputs:
        assert output.count("nccl-skew:") == 1
        assert "digest" in output


def test_jobs_in_one_folder_stay_apart(record, tool, tmp_path):
    # A fixed rendezvous address gives every run the same communicator id.
    same = {"SLURM_JOB_ID": "77", "NCCL_COMM_ID": "127.0.0.1:29617"}
    record(Job(steps=1, env=same))
    record(Job(steps=2, env=same))
    record(Job(steps=3, env=same | {"TORCHELASTIC_RESTART_COUNT": "1"}))
    newest = tool.report(tmp_path)
    assert (newest["job"]["id"], newest["job"]["ranks"], newest["job"]["collectives"]) == ("77-restart1", 2, 6)
    assert warned(newest, "77-2 (2 ranks")
    assert [tool.report(tmp_path, "--job", job)["job"]["collectives"] for job in ("77", "77-2")] == [2, 4]


def test_installed_files_have_their_names_and_need_only_libc(build, tmp_path):
    subprocess.run(["cmake", "--install", build, "--prefix", tmp_path], check=True, capture_output=True)
    installed = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file())
    libraries = ["lib/libnccl-net-skew.so", "lib/libnccl-profiler-skew.so"]
    assert installed == ["bin/nccl-skew", "include/nccl_skew/marks.h", "include/nccl_skew/now.h", *libraries]
    for library in libraries:
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", tmp_path / library], text=True)
        assert all(line.split()[-1].startswith("nccl") for line in symbols.splitlines())
        needed = re.findall(
            r"NEEDED.*\[(.*?)\.so", subprocess.check_output(["readelf", "-d", tmp_path / library], text=True)
        )
        assert set(needed) <= {"libc", "libdl", "libpthread", "ld-linux-x86-64"}
