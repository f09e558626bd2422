"""A hang while a communicator is made."""

import time
from pathlib import Path

import pytest
from collector import Collector
from rig import Job
from tool import findings


@pytest.fixture
def preload(build):
    return {"NCCL_PROFILER_PLUGIN": None, "LD_PRELOAD": str(build / "lib/libnccl-profiler-skew.so")}


@pytest.fixture
def hang_of(start, tool, tmp_path):
    def run(job, waiting):
        def hangs():
            try:
                found = findings(tool.report(tmp_path), "hang")
            except AssertionError:  # there is no trace yet
                return []
            return [hang for hang in found if [s["state"] for s in hang["states"]].count("started") == waiting]

        running = start(job)
        running.until(hangs, timeout_s=60)
        running.end()
        for form in ("text", "html"):
            assert "never came to the making of a communicator" in tool("report", tmp_path, "--format", form).stdout
        (hang,) = hangs()
        return hang

    return run


def test_a_rank_that_never_comes_to_the_first_communicator(hang_of, preload):
    hang = hang_of(Job(ranks=4, env=preload | {"RIG_NEVER_JOINS": "2"}), waiting=3)
    assert (hang["kind"], hang["ranks"], hang["confidence"]) == ("never_joined", [2], "likely")
    assert {state["function"] for state in hang["states"]} == {"CommInit"}


def test_a_rank_that_never_comes_to_a_split(hang_of, preload):
    hang = hang_of(Job("absent-from-split", ranks=3, steps=2, env=preload | {"RIG_CULPRIT": "1"}), waiting=2)
    assert (hang["kind"], hang["ranks"]) == ("never_called", [1])


def test_the_collector_names_it_too(start, tool, preload, tmp_path):
    with Collector(tool, tmp_path / "stored", "--hang-timeout", "2s") as collector:
        start(Job(ranks=3, env=preload | {"RIG_NEVER_JOINS": "1", "NCCL_SKEW_COLLECTOR": collector.address}))
        collector.says("hang:never_joined.*rank 1 never came")


def test_a_slow_start_leaves_nothing_behind(record, tool, preload, tmp_path):
    late = ["sh", "-c", '[ "$RANK" = 1 ] && sleep 2; exec "$@"', "-"]
    with Collector(tool, tmp_path / "stored") as collector:
        env = preload | {"NCCL_SKEW_COLLECTOR": collector.address, "NCCL_SKEW_DIR": None}
        record(Job(steps=3, env=env, launcher=late))
        collector.says("ended")
    (folder,) = (tmp_path / "stored").glob("job-*")
    assert [meeting["met"] for meeting in tool.dump(folder, "rendezvous")][-1]
    report = tool.report(folder)
    assert (len(report["communicators"]), report["warnings"], findings(report, "hang")) == (1, [], [])


def test_nccl_loads_no_profiler_before_the_ranks_have_met(start, tmp_path):
    """So NCCL_PROFILER_PLUGIN alone cannot see such a hang."""
    debug = {"NCCL_DEBUG": "INFO", "NCCL_DEBUG_SUBSYS": "INIT", "NCCL_DEBUG_FILE": str(tmp_path / "log")}
    (tmp_path / "log").touch()
    running = start(Job(ranks=2, env={"RIG_NEVER_JOINS": "1"}, rank_env={0: debug}))
    running.until(lambda: "Init START" in (tmp_path / "log").read_text(), timeout_s=60)
    time.sleep(2)
    assert "libnccl-profiler-skew" not in Path(f"/proc/{running.processes[0].pid}/maps").read_text()
