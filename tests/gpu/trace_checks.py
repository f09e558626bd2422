"""What a real job's traces must show. tests/rig/test_gpu_checks.py tries these without a GPU."""

import bisect
import statistics
from itertools import pairwise

from tool import findings

MOST_DRIFT = 200e-6  # between a GPU's timer and its host's clock


def check_whole(report, ranks):
    job = report["job"]
    assert (job["ranks"], job["incomplete"], job["dropped_records"]) == (ranks, 0, 0)
    assert not [warning for warning in report["warnings"] if "contradicts" in warning or "set aside" in warning]
    # All "hosts" have the one clock of this machine.
    assert not findings(report, "clock_error")
    for rank in report["ranks"]:
        assert rank["clock_offset_ns"]["lower"] <= 0 <= rank["clock_offset_ns"]["upper"]


def compare_with_cupti(tool, trace):
    """Medians over one process's kernels, in ns: by how much CUPTI's are longer, and how far their starts differ."""
    operations = [op for op in tool.dump(trace, "operation") if op["channels"] and not op["flags"] & 1]
    operations.sort(key=lambda op: op["launched"])
    launches = [op["launched"] for op in operations]
    pairs = []
    for run in (run for record in tool.dump(trace, "kernel_activity") for run in record["runs"]):
        after = bisect.bisect(launches, run["launched"])
        nearest = min(operations[max(after - 1, 0) : after + 1], key=lambda op: abs(op["launched"] - run["launched"]))
        start = min(channel["start"] for channel in nearest["channels"])
        pairs.append((run, start, max(channel["stop"] for channel in nearest["channels"])))
    assert len(pairs) > len(set(launches)) / 2, "CUPTI saw few of NCCL's kernels"
    # The two clocks have no common zero, so it is the times between starts that must agree.
    return {
        "kernels": len(pairs),
        "longer_ns": statistics.median(run["end"] - run["start"] - (stop - start) for run, start, stop in pairs),
        "starts_differ_ns": statistics.median(
            abs(b["start"] - a["start"] - (b_stamp - a_stamp)) for (a, a_stamp, _), (b, b_stamp, _) in pairwise(pairs)
        ),
    }


def check_probe(tool, trace):
    """No bracket of the timer may contradict the next. Returns the narrowest, in ns."""
    samples = sorted((s for s in tool.dump(trace, "timer_sample") if s["tick_ns"]), key=lambda s: s["before"])
    assert len(samples) >= 2, "the probe did not answer"
    for first, second in pairwise(samples):
        slack = MOST_DRIFT * (second["after"] - first["before"]) + max(first["tick_ns"], second["tick_ns"])
        passed = second["stamp"] - first["stamp"]
        assert second["before"] - first["after"] - slack <= passed <= second["after"] - first["before"] + slack
    return min(sample["after"] - sample["before"] for sample in samples)
