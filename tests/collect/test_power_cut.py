import shutil
import subprocess
from pathlib import Path

from collector import contents
from guest import Guest, run

MODULES = ["virtio_ring", "virtio", "virtio_pci_legacy_dev", "virtio_pci_modern_dev", "virtio_pci", "virtio_blk"]
MODULES += ["crc16", "crc32c_generic", "mbcache", "jbd2", "ext4"]


def test_a_power_cut_takes_nothing_that_was_acknowledged(build, traces, tmp_path):
    guest = Guest(tmp_path, Path(__file__).with_name("guest_init"), MODULES)
    for program in ("nccl-skew", "send-traces"):
        guest.add_program(build / "bin" / program)
    shutil.copytree(traces, guest.files / "traces")
    disk = tmp_path / "disk"
    run("mkfs.ext4", "-q", disk, "64M")
    output = guest.boot("-drive", f"file={disk},format=raw,if=virtio")
    assert "ACKNOWLEDGED" in output, output
    assert subprocess.run(["e2fsck", "-y", disk], capture_output=True).returncode <= 1  # it replays the journal
    (tmp_path / "after").mkdir()
    run("debugfs", "-R", f"rdump /traces {tmp_path / 'after'}", disk)
    assert sorted(contents(tmp_path / "after").values()) == sorted(contents(traces).values())
