"""The logic of bench/overhead, on the rig. The rig's times say nothing about a GPU's."""

import json
import runpy
import subprocess
import sys
import time
from pathlib import Path

import pytest
from rig import SECOND, Job, Run, raw_now

SCRIPT = Path(__file__).parents[2] / "bench/overhead/run.py"


@pytest.fixture
def measure(rig, build, tmp_path):
    if not (build / "bin/bench-overhead").exists():
        pytest.skip("bench-overhead needs the CUDA runtime to link with")

    def run(*words, **variables):
        place = Run(Job(ranks_per_host=2, env=variables), epoch_s=(time.time_ns() - raw_now()) // SECOND)
        sizes = ["--sizes", "8", "65536", "--samples", "4", "--warmup", "1", "--batch", "2", "--rounds", "1"]
        command = [sys.executable, SCRIPT, "--build", build, *sizes, *words]
        env = rig.environment(place, 0)
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=280)

    return run


def test_every_plugin_size_and_launch_is_measured_and_recorded(measure, tmp_path):
    done = measure("--gpus", "2", "--json", "figures.json", RIG_GPU_DELAY_US="3000")
    assert done.returncode == 0, done.stderr
    figures = json.loads((tmp_path / "figures.json").read_text())
    assert (figures["ranks"], figures["collectives_made"], figures["collectives_recorded"]) == (2, 40, 40)
    assert [(row["mode"], row["bytes"]) for row in figures["rows"]] == [
        (mode, size) for mode in ("eager", "graph") for size in (8, 65536)
    ]
    for row in figures["rows"]:
        # A sample that did not wait for the GPU would miss its delay.
        assert all(3e6 <= row["median_ns"][name] <= row["p99_ns"][name] for name in ("none", "empty", "skew"))
    assert "64 KiB" in done.stdout
    assert [path.name for path in tmp_path.iterdir()] == ["figures.json"]


def test_a_launcher_is_used_and_the_wrong_plugin_refused(measure, tmp_path):
    (tmp_path / "launch").write_text(
        "unset RANK; export SLURM_NTASKS=2\n"
        'for i in 0 1; do SLURM_PROCID=$i SLURM_LOCALID=$i "${@/=none/=empty}" & done; wait\n'
    )
    done = measure("--launcher", "bash launch")
    assert done.returncode == 1
    assert "should be none" in done.stderr


def test_figures_are_of_the_slowest_rank_over_all_rounds():
    script = runpy.run_path(str(SCRIPT))
    assert script["slowest"]([{"eager 8": [1, 5]}, {"eager 8": [3, 2]}]) == {"eager 8": [3, 5]}
    rounds = {
        name: [{"eager 8": [1000.0 * (2 * i + odd + added) for i in range(100)]} for odd in (0, 1)]
        for name, added in (("none", 0), ("empty", 1), ("skew", 5))
    }
    (row,) = script["summarise"](rounds)
    assert (row.median_ns["none"], row.p99_ns["none"], row.noise_ns) == (99_500, 197_000, 1000)
    assert "+5.00 (+5.0%)" in script["table"]([row])
