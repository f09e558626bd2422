"""Real NCCL takes its stamps in bursts: no job is harmed, and each stamped operation has its own stamps."""

import json

import pytest
from rig import Job
from tool import findings, warned

# So small that the rig needs bursts however busy its machine is.
TIGHT = {"NCCL_SKEW_BUDGET": "0.02%", "RIG_COMPUTE_US": "0", "NCCL_ALLGATHERV_ENABLE": None}
LAYERS = 16


@pytest.fixture(autouse=True)
def has_bursts(rig):
    if "Event.collApi" not in rig.layout.read_text():
        pytest.skip("2.27 does not tell of graph captures, and is stamped whole")


def server(scenario="tokens", steps=500, env=None, **more):
    return Job(scenario, steps=steps, ranks=2, ranks_per_host=2, env=TIGHT | (env or {}), **more)


def stamped_spans(tool, run, folder):
    """By rank and sequence number, each all-reduce's first start and last stop on the raw clock."""
    spans = {}
    for path in folder.glob("*.skew"):
        records = [json.loads(line) for line in tool("dump", path).stdout.splitlines()]
        rank = next(r["launcher_rank"] for r in records if r["kind"] == "process")
        offset, ppm = run.timer(rank)
        spans[rank] = {}
        for r in records:
            if r["kind"] == "operation" and r["channels"] and not r["flags"] & 1 and r["function"] == "AllReduce":
                start = (min(c["start"] for c in r["channels"]) - offset) / (1 + ppm * 1e-6)
                stop = (max(c["stop"] for c in r["channels"]) - offset) / (1 + ppm * 1e-6)
                assert r["called"] <= start + 2000 and start <= stop, r
                spans[rank][r["sequence"]] = (start, stop)
    return spans


@pytest.mark.parametrize("broadcasts", ["0", "1"])
def test_each_stamped_operation_has_its_own_stamps(record, tool, tmp_path, broadcasts):
    run = record(server(steps=900, env={"RIG_BROADCASTS": broadcasts, "NCCL_SKEW_BUDGET": "0.1%"}))
    first, second = stamped_spans(tool, run, tmp_path).values()
    shared = first.keys() & second.keys()
    for sequence in shared:
        assert max(first[sequence][0], second[sequence][0]) <= min(first[sequence][1], second[sequence][1]) + 2000
    assert sum(sequence > 4400 for sequence in shared) >= 256, "a burst after a gap"
    job = tool.report(tmp_path)["job"]
    assert job["collectives"] - 1 - 900 * LAYERS in (0, 1) and job["incomplete"] == 0
    assert job["stamped_share"] < 0.75


@pytest.mark.parametrize("other", ["off", "0.2%"])
def test_ranks_that_disagree_on_the_budget_are_compared_where_both_stamp(record, tool, tmp_path, other):
    record(server(rank_env={1: {"NCCL_SKEW_BUDGET": other}}))
    job = tool.report(tmp_path)["job"]
    assert (job["collectives"], job["incomplete"]) == (1 + 500 * LAYERS, 0)
    assert job["measured"] >= 3000 and job["stamped_share"] < 0.75


def test_a_late_host_is_named_and_priced_for_the_whole_run(record, tool, tmp_path):
    steps, every, delay = 900, 6, 0.04
    record(server(steps=steps, env={"RIG_EVERY": str(every)}, late_host_us={1: int(delay * 1e6)}))
    report = tool.report(tmp_path)
    (late,) = [finding for finding in findings(report, "arrival_jitter") if finding["ranks"] == [1]]
    assert late["origin"] == "host" and report["job"]["stamped_share"] < 0.5
    # Busy CPUs make it later still, so there is no upper limit.
    assert late["lost_ns"] > 0.7 * steps / every * delay * 1e9


def test_a_graph_that_is_captured_between_bursts_ends_them(record, tool, tmp_path):
    record(server("tokens-then-graph", steps=300))
    report = tool.report(tmp_path)
    assert report["job"]["incomplete"] == 0 and report["job"]["stamped_share"] < 1
    replays = report["job"]["collectives"] - 2 - 300 * LAYERS
    assert replays == (0 if warned(report, "capture began between bursts") else 300)


def test_sends_between_bursts_end_them(record, tool, tmp_path):
    record(server("tokens-then-messages", steps=300))
    assert tool.report(tmp_path)["job"]["incomplete"] == 0
    for path in tmp_path.glob("*.skew"):
        records = [json.loads(line) for line in tool("dump", path).stdout.splitlines()]
        sends = [r for r in records if r["kind"] == "operation" and r["function"] == "Send" and not r["flags"] & 33]
        assert len(sends) == 9 and all(send["channels"] for send in sends[1:])


def hang_in(running, tool, folder, wanted):
    def found():
        try:
            return [h for h in findings(tool.report(folder, "--hang-timeout", "3s"), "hang") if h["kind"] == wanted]
        except AssertionError:  # there is no trace yet
            return []

    running.until(found, timeout_s=120)
    running.end()
    report = tool.report(folder, "--hang-timeout", "3s")
    assert report["job"]["stamped_share"] < 1
    (hang,) = findings(report, "hang")
    return hang


def test_a_rank_that_never_calls_between_bursts_is_named(start, tool, tmp_path):
    running = start(server("tokens-then-absent", steps=300))
    running.until_all_say("hanging")
    assert hang_in(running, tool, tmp_path, "never_called")["ranks"] == [1]


def test_a_link_that_dies_between_bursts_is_named(start, tool, tmp_path):
    net = {"NCCL_NET_PLUGIN": "loopback", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring", "NCCL_SKEW_BUDGET": "0.001%"}
    running = start(Job("tokens", steps=4000, env=TIGHT | net, link_dead_after={(0, 1): 20_000}))
    hang = hang_in(running, tool, tmp_path, "link")
    assert {(link["from"], link["to"]) for link in hang["links"]} == {(0, 1)}
