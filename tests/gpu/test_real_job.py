"""PyTorch and NCCL with the plugin, on real GPUs. Figures and traces are left in $NCCL_SKEW_GPU_RESULTS."""

import functools
import json
import os
import shutil
from pathlib import Path

import pytest
from torch_job import LATE_RANK, WAYS, count_gpus, loading, train
from trace_checks import check_probe, check_whole, compare_with_cupti

JOBS = ["ddp", "ddp --graphed", "fsdp", "fsdp --graphed", "experts"]
DELAY_MS = 30


class Runs:
    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.ranks = min(max(count_gpus(), 2), 4)
        self.figures = {"gpus": count_gpus(), "ranks": self.ranks}
        self.bare = functools.cache(lambda job: train(job.split(), {}, self.ranks))
        self.healthy = functools.cache(lambda job: self.traced(job, "healthy"))

    def traced(self, job, name, way="profiler", delay_ms=0, **settings):
        traces = self.folder / f"{job.replace(' -', '')}-{name}"
        env = loading(way, self.build) | {"NCCL_SKEW_DIR": str(traces)} | settings
        timing = train(job.split(), env, self.ranks, delay_ms)
        assert timing.losses == pytest.approx(self.bare(job).losses, rel=1e-4), "the plugin changed the job's result"
        return timing, traces


@pytest.fixture(scope="module")
def runs(build, tmp_path_factory):
    if not count_gpus():
        pytest.skip("there is no PyTorch" if count_gpus() is None else "PyTorch finds no GPU")
    runs = Runs(build, tmp_path_factory.mktemp("traces"))
    yield runs
    results = Path(os.environ.get("NCCL_SKEW_GPU_RESULTS", build / "gpu-results"))
    results.mkdir(parents=True, exist_ok=True)
    (results / "figures.json").write_text(json.dumps(runs.figures, indent=1) + "\n")
    shutil.make_archive(results / "traces", "gztar", runs.folder)


@pytest.mark.parametrize("job", JOBS)
def test_a_healthy_job_is_unharmed(runs, tool, job):
    timing, traces = runs.healthy(job)
    runs.figures[f"{job}: step seconds"] = {"without": runs.bare(job).step_seconds, "with": timing.step_seconds}
    check_whole(tool.report(traces), runs.ranks)


@pytest.mark.parametrize("job", ["ddp", "experts"])
def test_stamps_agree_with_cupti(runs, tool, job):
    _, traces = runs.traced(job, "cupti", NCCL_SKEW_CUPTI="1")
    figures = runs.figures[f"{job}: cupti"] = [compare_with_cupti(tool, trace) for trace in traces.glob("*.skew")]
    assert len(figures) == runs.ranks
    for figure in figures:
        assert -2000 < figure["longer_ns"] < 50_000
        assert figure["starts_differ_ns"] < 16_000  # what the analysis allows a time from CUPTI


@pytest.mark.parametrize("probe", ["init", "periodic"])
def test_the_probes_bound_holds(runs, tool, probe):
    _, traces = runs.traced("ddp", f"probe-{probe}", delay_ms=DELAY_MS, NCCL_SKEW_PROBE=probe)
    runs.figures[f"probe {probe}: narrowest ns"] = [check_probe(tool, trace) for trace in traces.glob("*.skew")]
    check_whole(tool.report(traces), runs.ranks)


@pytest.mark.parametrize("job", JOBS)
@pytest.mark.parametrize("way", WAYS)
def test_a_planted_delay_is_named_and_priced(runs, tool, job, way):
    timing, traces = runs.traced(job, way, way, DELAY_MS)
    report = tool.report(traces)
    late = report["findings"][0]
    # The trace also holds the warm-up, which has no delay.
    measured, priced = 1 - runs.healthy(job)[0].seconds / timing.seconds, late["lost_ns"] / 1e9 / timing.seconds
    runs.figures[f"{job}, {way}: lost share"] = {"measured": measured, "priced": priced}
    check_whole(report, runs.ranks)
    assert (late["cause"], late["ranks"]) == ("arrival_jitter", [LATE_RANK])
    assert priced == pytest.approx(measured, abs=0.08)
