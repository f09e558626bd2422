"""The Arm tarball's command under qemu-user, on glibc 2.28."""

import json
import subprocess

from tool import findings


def test_the_command_reports_on_a_simulated_job(arch, build, sysroot, unpacked, tmp_path):
    emulator = [f"qemu-{arch}", "-L", sysroot]
    subprocess.run([*emulator, build / "bin/simulate-job", tmp_path], check=True)
    command = [*emulator, unpacked / "bin/nccl-skew", "report", tmp_path, "--format", "json"]
    report = json.loads(subprocess.check_output(command))
    assert [findings(report, cause)[0]["ranks"] for cause in ("arrival_jitter", "clock_error")] == [[3], [4, 5]]
