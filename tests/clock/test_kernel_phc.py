"""The clock library against a real kernel's PHCs, in a QEMU guest with no network. `scripts/test qemu` runs it."""

import json
import shutil
from pathlib import Path

import pytest
from fake_host import SECOND, holds_truth
from guest import Guest, run

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[1] / "build/deps"
OFFSET = 1_800_000_000 * SECOND
DRIFT = 25_000
MODULES = ["e1000e", "tls", "bonding", "llc", "stp", "garp", "mrp", "8021q", "veth"]  # in the order of loading


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    return Guest(tmp_path_factory.mktemp("guest"), HERE / "guest/init", MODULES)


@pytest.fixture(scope="module")
def guest(machine, build, tmp_path_factory):
    """The guest's output, by part."""
    module = shutil.copytree(HERE / "guest", tmp_path_factory.mktemp("module"), dirs_exist_ok=True)
    (headers,) = machine.kernel.glob("usr/src/linux-headers-*-amd64")
    (common,) = machine.kernel.glob("usr/src/linux-headers-*-common")
    run("make", "-f", common / "Makefile", "-C", headers, f"M={module}", "CONFIG_DEBUG_INFO_BTF_MODULES=", "modules")
    shutil.copy(module / "known_phc.ko", machine.files)
    shutil.copy(build / "bin/clock-witness-static", machine.files / "bin/witness")
    machine.add_program(DEPS / "time-daemons/usr/sbin/ptp4l")
    output = machine.boot("-device", "e1000e,romfile=", variables=f"PHC_OFFSET={OFFSET} PHC_DRIFT={DRIFT}")
    print(output)
    parts = (part.splitlines() for part in output.split("== ")[1:])
    return {name: [json.loads(line) for line in lines if line.startswith("{")] for name, *lines in parts}


def test_ethtool_finds_the_nics_clock_behind_a_bond_and_a_vlan(guest):
    assert [phc["name"] for phc in guest["list"]][1:] == ["known_precise", "known_extended", "known_basic"]
    assert (guest["vlan"][0]["device"], guest["vlan"][0]["nics"]) == ("/dev/ptp0", "eth0 bond0 bond0.7")


@pytest.mark.parametrize(
    ("part", "method"), [("best 1", 0), ("best 2", 1), ("best 3", 3), ("method 1", 1), ("method 2", 2), ("method 3", 3)]
)
def test_each_ioctl_runs_and_its_bracket_holds_the_truth(machine, guest, part, method):
    if method == 1 and list(machine.kernel.glob("boot/vmlinuz-6.1.*")):
        method = 2  # it refuses the raw clock
    assert [reading["method"] for reading in guest[part]] == [method] * 50
    assert all(holds_truth(reading, OFFSET, DRIFT) for reading in guest[part])


def test_the_frozen_clock_of_the_emulated_e1000e_is_stalled(guest):
    assert all(record["kind"] == "sync_status" for record in guest["frozen"])
    status = guest["frozen"][-1]
    assert (status["phc"], status["source"], status["device"]) == ("stalled", "system", "/dev/ptp0")


def test_a_step_is_followed(guest):
    samples = [record for record in guest["step"] if record["kind"] == "clock_sample"]
    before = [sample for sample in samples if holds_truth(sample, OFFSET, DRIFT)]
    after = [sample for sample in samples if holds_truth(sample, OFFSET + 1040 * SECOND, DRIFT)]
    assert before and after and before + after == samples


def test_a_real_ptp4l_locks_and_then_holds_over(guest):
    states = [claim["state"] for claim in guest["ptp4l"] if claim["kind"] == "claim"]
    assert "locked" in states
    assert states[-1] == "holdover"
