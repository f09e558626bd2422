"""Boots a Debian kernel in QEMU, with no network. `scripts/test qemu` names the kernel."""

import lzma
import os
import shutil
import subprocess
from pathlib import Path

import pytest


def run(*command, **options):
    return subprocess.run([*map(str, command)], check=True, capture_output=True, **options).stdout


def libraries_of(path):
    return [word for word in run("ldd", path, text=True).split() if word.startswith("/")]


class Guest:
    def __init__(self, folder, init, modules):
        if "GUEST_KERNEL" not in os.environ:
            pytest.skip("GUEST_KERNEL names no unpacked kernel; run scripts/test qemu")
        self.kernel = Path(os.environ["GUEST_KERNEL"])
        self.files = folder / "files"
        for name in ("bin", "dev", "proc", "sys", "modules", "disk"):
            (self.files / name).mkdir(parents=True)
        for number, name in enumerate(modules):
            for module in self.kernel.rglob(f"{name}.ko*"):  # none if it is built in
                data = lzma.decompress(module.read_bytes()) if module.suffix == ".xz" else module.read_bytes()
                (self.files / f"modules/{number:02}.ko").write_bytes(data)
        shutil.copy(init, self.files / "init")
        shutil.copy(next(self.kernel.rglob("bin/busybox")), self.files / "bin")

    def add_program(self, path):
        shutil.copy(path, self.files / "bin")
        self.add_files(*libraries_of(path))

    def add_files(self, *paths):
        """Each keeps its path."""
        for path in paths:
            copy = self.files / Path(path).relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)

    def boot(self, *devices, variables="", megabytes=512):
        initrd = self.files.with_name("initrd")
        initrd.write_bytes(run("cpio", "-o", "-H", "newc", cwd=self.files, input=run("find", ".", cwd=self.files)))
        machine = ["-accel", "tcg", "-M", "q35", "-m", megabytes, "-nodefaults", "-display", "none", "-serial", "stdio"]
        boot = ["-no-reboot", "-kernel", next(self.kernel.glob("boot/vmlinuz-*")), "-initrd", initrd, "-append"]
        boot += [f"console=ttyS0 quiet loglevel=1 panic=-1 {variables}"]
        return run("qemu-system-x86_64", *machine, *devices, *boot, stdin=subprocess.DEVNULL, timeout=600, text=True)
