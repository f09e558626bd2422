"""The clock library against a real kernel's PHCs, in a QEMU guest with no network. `scripts/test qemu` runs it."""

import json
import lzma
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from fake_host import SECOND, holds_truth

HERE = Path(__file__).resolve().parent
DEPS = HERE.parents[1] / "build/deps"
OFFSET = 1_800_000_000 * SECOND
DRIFT = 25_000
MODULES = ["e1000e", "tls", "bonding", "llc", "stp", "garp", "mrp", "8021q", "veth"]  # in the order of loading


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, **options).stdout


def make_files(kernel, build, folder):
    files = folder / "files"
    for name in ("bin", "dev", "proc", "sys", "modules"):
        (files / name).mkdir(parents=True)
    shutil.copytree(HERE / "guest", folder / "module")
    (headers,) = kernel.glob("usr/src/linux-headers-*-amd64")
    (common,) = kernel.glob("usr/src/linux-headers-*-common")
    run(
        "make",
        "-f",
        common / "Makefile",
        "-C",
        headers,
        f"M={folder}/module",
        "CONFIG_DEBUG_INFO_BTF_MODULES=",
        "modules",
    )
    shutil.copy(folder / "module/known_phc.ko", files)
    for number, name in enumerate(MODULES):
        (module,) = kernel.rglob(f"{name}.ko*")
        data = module.read_bytes()
        (files / f"modules/{number}.ko").write_bytes(lzma.decompress(data) if module.suffix == ".xz" else data)
    shutil.copy(HERE / "guest/init", files)
    shutil.copy(next(kernel.rglob("bin/busybox")), files / "bin")
    shutil.copy(build / "bin/clock-witness-static", files / "bin/witness")
    ptp4l = shutil.copy(DEPS / "time-daemons/usr/sbin/ptp4l", files / "bin")
    for library in (word for word in run("ldd", ptp4l, text=True).split() if word.startswith("/")):
        (files / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, files / library[1:])
    (folder / "initrd").write_bytes(run("cpio", "-o", "-H", "newc", cwd=files, input=run("find", ".", cwd=files)))


@pytest.fixture(scope="module")
def kernel():
    if "GUEST_KERNEL" not in os.environ:
        pytest.skip("GUEST_KERNEL names no unpacked kernel; run scripts/test qemu")
    return Path(os.environ["GUEST_KERNEL"])


@pytest.fixture(scope="module")
def guest(kernel, build, tmp_path_factory):
    """The guest's output, by part."""
    folder = tmp_path_factory.mktemp("guest")
    make_files(kernel, build, folder)
    machine = "-accel tcg -M q35 -m 256 -nodefaults -display none -serial stdio -no-reboot -device e1000e,romfile="
    boot = ["-kernel", next(kernel.glob("boot/vmlinuz-*")), "-initrd", folder / "initrd", "-append"]
    boot += [f"console=ttyS0 quiet loglevel=1 panic=-1 PHC_OFFSET={OFFSET} PHC_DRIFT={DRIFT}"]
    output = run("qemu-system-x86_64", *machine.split(), *boot, stdin=subprocess.DEVNULL, timeout=600, text=True)
    print(output)
    parts = (part.splitlines() for part in output.split("== ")[1:])
    return {name: [json.loads(line) for line in lines if line.startswith("{")] for name, *lines in parts}


def test_ethtool_finds_the_nics_clock_behind_a_bond_and_a_vlan(guest):
    assert [phc["name"] for phc in guest["list"]][1:] == ["known_precise", "known_extended", "known_basic"]
    assert (guest["vlan"][0]["device"], guest["vlan"][0]["nics"]) == ("/dev/ptp0", "eth0 bond0 bond0.7")


@pytest.mark.parametrize(
    ("part", "method"), [("best 1", 0), ("best 2", 1), ("best 3", 3), ("method 1", 1), ("method 2", 2), ("method 3", 3)]
)
def test_each_ioctl_runs_and_its_bracket_holds_the_truth(kernel, guest, part, method):
    if method == 1 and list(kernel.glob("boot/vmlinuz-6.1.*")):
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
