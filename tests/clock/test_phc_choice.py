"""Choosing, reading and surviving a PHC, on made-up hosts."""

import json
import os
import subprocess
import time

import pytest
from fake_host import SECOND, TAI, FakeHost, holds_truth, raw_now


@pytest.fixture
def host(tmp_path, build):
    return FakeHost(tmp_path, build)


@pytest.fixture
def start(build, host):
    def run(*words):
        env = os.environ | host.env | {"NCCL_HOSTID": str(host.root)}
        return subprocess.Popen([build / "bin/clock-witness", *map(str, words)], env=env, stdout=subprocess.PIPE)

    return run


@pytest.fixture
def witness(start):
    return lambda *words: [json.loads(line) for line in start(*words).communicate()[0].splitlines()]


def utc():
    return time.time_ns() - raw_now()


def of(records, kind):
    return [record for record in records if record["kind"] == kind]


class Watch:
    def __init__(self, process):
        self.process = process
        self.records = []

    def until(self, **wanted):
        for line in self.process.stdout:
            self.records.append(json.loads(line))
            if wanted.items() <= self.records[-1].items():
                return self.records[-1]
        pytest.fail(f"no record with {wanted} in {of(self.records, 'sync_status')}")


@pytest.fixture
def watch(start):
    watches = []
    yield lambda *words: watches.append(Watch(start("sample", 30, *words))) or watches[-1]
    for one in watches:
        one.process.kill()
        one.process.communicate()


@pytest.mark.parametrize(("best", "method"), [("precise", 0), ("extended-raw", 1), ("extended", 2), ("basic", 3)])
def test_the_best_method_is_used_and_the_truth_is_in_the_bracket(host, witness, best, method):
    host.clock(0, 1_800_000_000 * SECOND, 25_000, best)
    readings = witness("read", "/dev/ptp0", 0, 20)
    assert [reading["method"] for reading in readings] == [method] * 20
    assert all(holds_truth(reading, 1_800_000_000 * SECOND, 25_000) for reading in readings)
    assert len(host.reads()) == 20


def test_a_clock_whose_cross_timestamps_stay_busy_is_read_another_way(host, witness):
    host.clock(0, 1_800_000_000 * SECOND, state="no-ptm")
    readings = witness("read", "/dev/ptp0", 0, 5)
    assert [reading["method"] for reading in readings] == [1] * 5
    assert all(holds_truth(reading, 1_800_000_000 * SECOND) for reading in readings)


def test_a_clock_is_found_behind_vlans_bonds_and_rdma_devices(host, witness):
    for index in range(4):
        host.clock(index, 0)
    host.interface("eth0", 0)
    host.interface("eth1", 1)
    host.interface("bond0", lower=["eth0", "eth1"])
    host.write("sys/class/net/bond0/bonding/active_slave", "eth1")
    host.interface("bond0.7", lower=["bond0"])
    host.interface("loop", lower=["loop"])
    host.interface("ib0", 2)
    host.write("sys/class/infiniband/mlx5_bond_0/ports/1/gid_attrs/ndevs/0", "bond0.7")
    host.write("sys/class/infiniband/mlx5_2/device/net/ib0/mtu")
    host.write("sys/class/infiniband/mlx5_3/device/ptp/ptp3/dev")
    expected = {"eth0": 0, "bond0": 1, "bond0.7": 1, "mlx5_bond_0": 1, "mlx5_2": 2, "mlx5_3": 3, "/dev/ptp2": 2}
    assert {name: int(witness("find", name)[0]["device"][-1]) for name in expected} == expected
    assert witness("find", "loop") == witness("find", "nothing") == []
    assert witness("find", "bond0.7")[0]["nics"] == "eth1 bond0 bond0.7 mlx5_bond_0"


@pytest.fixture
def three_nics(host):
    """eth2 shares a switch with the GPU, eth1 a root port, and eth0 nothing."""
    host.pci("sys/bus/pci/devices/0000:e0:00.0", "root1", "port", "switch", "gpu")
    for index, path in enumerate([("root0", "nic"), ("root1", "port", "nic"), ("root1", "port", "switch", "nic")]):
        host.clock(index, utc() + 5 * SECOND)
        host.interface(f"eth{index}", index, pci=path)


def test_the_order_is_own_bound_then_traffic_then_nearness(host, witness, three_nics):
    def order(*words):
        return [phc["nics"] for phc in witness("list", "0000:E0:00.0", *words)]

    assert order() == ["eth2", "eth1", "eth0"]
    assert order("eth1") == ["eth1", "eth2", "eth0"]
    host.write("sys/class/net/eth0/device/phc_error_bound", 21000)
    assert order("eth1") == ["eth0", "eth1", "eth2"]


def test_a_disciplined_clock_is_preferred_to_earlier_ones(host, watch, three_nics):
    host.clock(2, utc() + TAI)
    status = watch().until(phc="in_use")
    assert (status["device"], status["nic"], status["timescale"], status["problem"]) == ("/dev/ptp2", "eth2", "TAI", "")
    assert host.most_reads_in_a_second() <= 8


def test_a_device_with_its_own_bound_is_believed_and_quoted(host, watch, three_nics):
    host.write("sys/class/net/eth1/device/phc_error_bound", 21000)
    status = watch().until(phc="in_use")
    assert (status["device"], status["daemon"], status["bound_ns"]) == ("/dev/ptp1", "device", 21000)


def test_a_named_clock_is_used_but_doubted(watch, three_nics):
    status = watch("eth1").until(phc="in_use")
    assert status["device"] == "/dev/ptp1"
    assert "not disciplined" in status["problem"]


@pytest.mark.parametrize(
    ("state", "setting", "reason", "words"),
    [
        (None, "", "absent", "has no PHC"),
        ("running", "eth9", "absent", "NCCL_SKEW_PHC=eth9 names no device"),
        ("running", "off", "off", "is off"),
        ("running", "", "undisciplined", "/dev/ptp0 is not disciplined"),
        ("forbidden", "", "forbidden", "Permission denied"),
        ("frozen", "", "stalled", "does not advance"),
        ("busy", "", "absent", "busy"),
    ],
)
def test_the_system_clock_stands_in_and_the_reason_is_given(host, watch, state, setting, reason, words):
    if state:
        host.clock(0, utc() + 5 * SECOND, state=state)
    seen = watch(setting)
    status = seen.until(phc=reason)
    assert status["source"] == "system"
    assert words in status["problem"]
    assert not of(seen.records, "clock_sample")


@pytest.mark.parametrize(("state", "reason"), [("frozen", "stalled"), ("gone", "gone")])
def test_a_clock_that_fails_is_dropped_and_taken_up_again(host, watch, state, reason):
    offset = utc() + TAI
    host.clock(0, offset)
    seen = watch()
    seen.until(kind="clock_sample")
    host.clock(0, offset + raw_now(), state=state)
    assert seen.until(phc=reason)["source"] == "system"
    host.clock(0, offset)
    seen.until(phc="in_use")
    assert all(holds_truth(sample, offset) for sample in of(seen.records, "clock_sample"))


def test_a_clock_that_steps_stays_in_use(host, watch):
    offset = utc() + TAI
    host.clock(0, offset)
    seen = watch()
    seen.until(phc="in_use")
    host.clock(0, offset - 1040 * SECOND)
    while not holds_truth(seen.until(kind="clock_sample"), offset - 1040 * SECOND):
        pass
    status = seen.until(kind="sync_status")
    assert (status["phc"], status["timescale"]) == ("in_use", "TAI")


def test_three_jobs_together_read_at_most_sixteen_times_a_second(host, watch):
    host.clock(0, utc() + TAI)
    first, second = watch(), watch()
    first.until(phc="in_use")
    second.until(phc="in_use")
    third = watch()
    third.until(phc="rationed")
    for _ in range(10):
        first.until(kind="clock_sample")
    assert host.most_reads_in_a_second() <= 16
    first.process.kill()
    third.until(phc="in_use")
