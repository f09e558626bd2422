"""Real NCCL hangs, is killed, and the report names the root."""

import pytest
from rig import Job
from tool import findings

LOOPBACK = {"NCCL_NET_PLUGIN": "loopback", "NCCL_PROTO": "Simple", "NCCL_ALGO": "Ring"}


@pytest.fixture
def hang_of(start, tool, tmp_path):
    """Watches the running job until it has hung for three seconds, and sends SIGKILL."""

    def overdue():
        try:
            return findings(tool.report(tmp_path, "--hang-timeout", "3s", "--last", "10s"), "hang")
        except AssertionError:  # there is no trace yet
            return []

    def run(job):
        running = start(job)
        if job.link_dead_after:  # a slow start must not pass for the hang
            running.until(lambda: any(hang["links"] for hang in overdue()))
        else:
            running.until_all_say("hanging")
        running.until(overdue)
        assert set(running.end().statuses) == {-9}
        (hang,) = findings(tool.report(tmp_path, "--hang-timeout", "3s"), "hang")
        return hang, [state["state"] for state in hang["states"]]

    return run


def test_a_rank_that_never_enters(hang_of):
    hang, states = hang_of(Job("absent", ranks=3, steps=3, env={"RIG_CULPRIT": "1"}))
    assert (hang["kind"], hang["ranks"], states) == ("never_called", [1], ["started", "never_called", "started"])


def test_a_rank_that_dies(hang_of):
    hang, states = hang_of(Job("dies", ranks=3, steps=3, env=LOOPBACK))
    assert (hang["kind"], hang["ranks"], states) == ("gone", [2], ["started", "started", "gone"])


def test_a_gpu_that_never_starts(hang_of):
    hang, states = hang_of(Job("stuck-gpu", ranks=2, steps=3))
    assert (hang["kind"], hang["ranks"], states) == ("not_started", [1], ["started", "not_started"])


def test_a_dead_link(hang_of):
    hang, states = hang_of(Job(ranks=3, steps=1000, link_dead_after={(1, 2): 40}, env=LOOPBACK))
    assert (hang["kind"], hang["confidence"], set(states)) == ("link", "proven", {"started"})
    assert {(link["from"], link["to"]) for link in hang["links"]} == {(1, 2)}


def test_two_communicators_in_a_cycle(hang_of):
    hang, states = hang_of(Job("cycle", ranks=3, steps=3))
    assert (hang["kind"], hang["ranks"], states) == ("cycle", [2], ["started"] * 3)
    assert len({state["communicator"] for state in hang["states"]}) == 2


def test_ranks_that_call_different_functions(hang_of):
    hang, _ = hang_of(Job("mismatch", ranks=3, steps=3))
    assert (hang["kind"], hang["ranks"]) == ("mismatch", [2])
    assert [state["function"] for state in hang["states"]] == ["AllReduce", "AllReduce", "AllGather"]
