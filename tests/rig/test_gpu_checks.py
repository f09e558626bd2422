"""The GPU tier's checks and its ways of loading, tried on the rig."""

import pytest
from rig import Job
from torch_job import WAYS, loading
from trace_checks import check_probe, check_whole, compare_with_cupti


@pytest.mark.parametrize("way", WAYS)
def test_each_way_of_loading_gives_a_whole_trace(rig, build, tool, tmp_path, way):
    rig.run(Job("overlap", steps=3, env=loading(way, build) | {"NCCL_SKEW_DIR": str(tmp_path)}), tmp_path)
    check_whole(tool.report(tmp_path), ranks=2)


def test_stamps_are_compared_with_cupti_and_the_probe(record, build, tool, tmp_path):
    if not (build / "rig/libcupti.so.13").exists():
        pytest.skip("built without CUPTI's headers")
    record(Job("overlap", steps=15, env={"NCCL_SKEW_CUPTI": "1", "NCCL_SKEW_PROBE": "periodic"}))
    for trace in tmp_path.glob("*.skew"):
        figures = compare_with_cupti(tool, trace)
        assert figures["kernels"] == 1 + 15 * 4
        assert -2000 < figures["longer_ns"] < 1_000_000 and figures["starts_differ_ns"] < 1_000_000
        assert check_probe(tool, trace) > 0
