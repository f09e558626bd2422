"""The plugin samples stand-ins for NVML and sysfs, and findings quote them."""

import collections
import shutil

from rig import Job
from tool import findings, warned

LOOPBACK = {"NCCL_NET_PLUGIN": "loopback", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name("new").write_text(f"{text}\n")
    path.with_name("new").replace(path)


def preload(build, root):
    return {"LD_PRELOAD": str(build / "lib/libfake-phc.so"), "RIG_PHC_ROOT": str(root)}


def run_while_counting(running, count):
    """Calls `count` with a rising number until the job ends."""
    numbers = iter(range(1, 10**9))
    running.until(lambda: count(next(numbers)) or all(process.poll() is not None for process in running.processes))
    running.wait()


def test_a_throttled_gpu_and_cgroup_are_quoted(start, tool, build, tmp_path, tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    # Whichever version of cgroups this machine has.
    write(root / "sys/fs/cgroup/cpu.max", "200000 100000")
    write(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", 200000)

    def count(number):
        write(root / "sys/fs/cgroup/cpu.stat", f"nr_periods 9\nnr_throttled {number}\nthrottled_usec {number}000")
        write(root / "sys/fs/cgroup/cpu/cpu.stat", f"nr_throttled {number}\nthrottled_time {number}000000")

    job = Job(
        ranks=4,
        ranks_per_host=2,
        steps=25,
        late_gpu_us={3: 60_000},
        rank_env={3: {"RIG_GPU_THROTTLE": "64"}},
        host_env={1: preload(build, root)},
    )
    run_while_counting(start(job), count)
    finding = tool.report(tmp_path)["findings"][0]
    assert finding["ranks"] == [3]
    context = " ".join(finding["context"])
    assert "rank 3 on node1 was throttled (hardware thermal slowdown), down to 705 MHz" in context
    assert "usual 1980, at up to 91 °C" in context
    assert "cgroup on node1 ran out of CPU quota" in context
    assert len({record["stream"] for record in tool.dump(tmp_path, "gpu_state")}) == 4
    # One process of the host samples. The other may get a turn as the first ends.
    samples = collections.Counter(record["stream"] for record in tool.dump(tmp_path, "cpu_throttling"))
    assert samples.total() - max(samples.values()) <= 1


def test_a_port_with_errors_is_quoted(start, tool, build, tmp_path, tmp_path_factory):
    root = tmp_path_factory.mktemp("host")
    ports = [root / f"sys/class/infiniband/mlx5_{device}/ports/1" for device in (0, 1)]
    for port in ports:
        write(port / "state", "4: ACTIVE")
        write(port / "counters/symbol_error", 17)
        write(port / "counters/link_downed", "N/A (no PMA)")
    job = Job(ranks=4, steps=20, link_delay_us={(1, 2): 40_000}, env=LOOPBACK, host_env={2: preload(build, root)})
    run_while_counting(start(job), lambda number: write(ports[1] / "counters/symbol_error", 17 + number))
    context = " ".join(findings(tool.report(tmp_path), "network_jitter")[0]["context"])
    assert "port mlx5_1:1 of node2 showed: symbol_error +" in context
    assert "mlx5_0" not in context


def test_a_library_that_bypasses_nccl_qualifies_the_blame(record, tool, build, tmp_path, tmp_path_factory):
    library = shutil.copy(build / "lib/libfake-phc.so", tmp_path_factory.mktemp("lib") / "nvshmem_transport_ibrc.so.3")
    env = {"LD_PRELOAD": str(library), "NCCL_SKEW_HARDWARE": "0"}
    record(Job(ranks=3, steps=20, late_gpu_us={1: 60_000}, env=env))
    report = tool.report(tmp_path)
    assert warned(report, "communication outside NCCL is not seen, and the job has loaded NVSHMEM")
    assert (report["findings"][0]["ranks"], report["findings"][0]["confidence"]) == ([1], "likely")
    assert tool("report", tmp_path, "--to", "1ns").stdout.startswith("No verdict: communication outside NCCL")
    assert not tool.dump(tmp_path, "gpu_state")
