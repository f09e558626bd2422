"""What a site installs: the Slurm scripts, and the collector's unit."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tool import lacking

HERE = Path(__file__).parent
RECIPES = HERE.parents[1] / "packaging/recipes"


def test_the_loop_with_a_real_slurm(build, unpacked, tmp_path):
    if os.geteuid() != 0 or not (build / "rig/rig-job").exists():
        lacking("Slurm's daemons need root, and the jobs need the rig")
    site = shutil.copytree(RECIPES, tmp_path / "site")
    (site / "health").write_text(f"#!/bin/sh\n[ -e {site}/check ] && exec {site}/check >> {site}/check.log 2>&1\n")
    (site / "health").chmod(0o755)
    settings = f"EpilogSlurmctld={site}/slurm-epilog.sh\nHealthCheckProgram={site}/health\nHealthCheckInterval=2"
    settings += f"\nTaskProlog={site}/slurm-task-prolog.sh"
    env = os.environ | {"SITE": str(site), "NODES": "n1 n2 n3 n4 n5", "SETTINGS": settings}
    inner = [sys.executable, "-B", "-m", "pytest", "-q", "--build", build, HERE / "slurm_loop.py"]
    subprocess.run([HERE.parent / "local_slurm.sh", unpacked("slurm-node"), *inner], env=env, check=True)


@pytest.mark.parametrize(("name", "lacks"), [("collect", "%d/key"), ("watch", "policy.toml")])
def test_systemd_accepts_the_unit_and_the_tool_its_options(tool, tmp_path, name, lacks):
    analyze = shutil.which("systemd-analyze") or lacking("there is no systemd-analyze")
    unit = tmp_path / f"nccl-skew-{name}.service"
    unit.write_text((RECIPES / unit.name).read_text().replace("/opt/nccl-skew/bin/nccl-skew", str(tool.path)))
    done = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert done.returncode == 0 and unit.name not in done.stderr, done.stderr
    (command,) = (line.split()[1:] for line in unit.read_text().splitlines() if line.startswith("ExecStart="))
    assert lacks in tool(*command, status=1, cwd=tmp_path).stderr
