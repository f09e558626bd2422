"""What has to hold on every NCCL release. `scripts/test versions` runs this file on each."""

import re

import pytest
from rig import Job
from tool import findings


def test_our_declarations_match_nccls_own_layout(rig):
    offsets = {name: int(bit) // 8 - 24 for name, bit, _ in map(str.split, rig.layout.read_text().splitlines())}
    declared = {
        "coll.count": 32,
        "coll.datatype": 48,
        "coll.nChannels": 56,
        "coll.algo": 64,
        "p2p.peer": 32,
        "p2p.nChannels": 36,
        "proxyOp.peer": 8,
        "proxyOp.isSend": 20,
        "kernelCh.pTimer": 8,
    }
    later = {
        "collApi.graphCaptured": 40,
        "p2pApi.graphCaptured": 32,
        "coll.isSymColl": 96,
        "coll.userTag": 104,
        "kernelPhase.pTimer": 16,
    }
    declared |= {name: offset for name, offset in later.items() if f"Event.{name}" in offsets}
    assert {name: offsets[f"Event.{name}"] for name in declared} == declared


@pytest.mark.parametrize("ranks_per_host", [1, 2])
def test_every_kind_of_operation_is_matched(record, tool, tmp_path, ranks_per_host):
    record(Job("every-operation", steps=2, ranks=4, ranks_per_host=ranks_per_host))
    report = tool.report(tmp_path)
    job = report["job"]
    # Five collectives, three grouped, four messages, an all-to-all, and one all-reduce in each half.
    assert (job["collectives"], job["incomplete"], job["dropped_records"]) == (2 * 15, 0, 0)
    assert sorted(group["ranks"] for group in report["communicators"]) == [[0, 1, 2, 3], [0, 2], [1, 3]]
    assert not findings(report, "clock_error")
    assert not any(job["set_aside"].values())
    assert job["measured"] == job["collectives"]


def test_nccls_defaults_do_no_harm(record, tool, tmp_path):
    run = record(Job("every-operation", steps=2, ranks=2, env={"NCCL_ALLGATHERV_ENABLE": None}))
    report = tool.report(tmp_path)
    assert report["job"]["measured"] == report["job"]["collectives"] >= 20
    assert "warning" not in run.log
    assert not findings(report, "hang")


def test_what_env_prints_is_enough(rig, tool, tmp_path):
    script = tool("env", "--all-ranks", "--dir", tmp_path, env={}).stdout + 'exec "$@"'
    rig.run(Job("every-operation", steps=2, launcher=["/bin/sh", "-c", script, "sh"]), tmp_path)
    job = tool.report(tmp_path)["job"]
    assert (job["collectives"], job["incomplete"], job["dropped_records"]) == (22, 0, 0)


def test_each_graph_replay_is_a_collective_and_blames_no_gpu(record, tool, tmp_path):
    run = record(Job("graph", steps=25, late_gpu_us={1: 60_000}))
    report = tool.report(tmp_path)
    job = report["job"]
    assert (job["collectives"], job["measured"]) == (26, 26)
    late = findings(report, "arrival_jitter")[0]
    assert (late["ranks"], late["origin"]) == ([1], "unknown")
    # 2.27 does not tell a profiler that it is being captured.
    assert [output.count("CUDA graphs") for output in run.outputs] == [int(job["nccl_version"] >= 22800)] * 2


@pytest.mark.parametrize("version", [4, 5])
def test_a_chained_profiler_sees_what_it_would_alone(record, rig, tool, build, tmp_path, version):
    if version == 5 and "Event.collApi" not in rig.layout.read_text():
        pytest.skip("this NCCL has no profiler interface 5")

    def seen(plugins):
        # Collectives, messages, stamps and network steps.
        env = {"LD_LIBRARY_PATH": f"{build / 'lib'}:{build / 'witness'}", "WITNESS_MASK": "0x56"}
        run = record(Job("every-operation", steps=1, env=env | plugins))
        return [re.findall("witness: .*", output) for output in run.outputs]

    alone = seen({"NCCL_PROFILER_PLUGIN": f"witness{version}"})
    assert any(line.startswith("witness: 64 under 2:") for line in alone[0])
    assert seen({"NCCL_SKEW_CHAIN": f"witness{version}"}) == alone
    job = tool.report(tmp_path)["job"]
    assert (job["collectives"], job["incomplete"]) == (11, 0)


def test_one_process_may_hold_eight_gpus(record, tool, tmp_path):
    record(Job("one-process", ranks=1, steps=5, env={"RIG_GPUS": "8"}))
    job = tool.report(tmp_path)["job"]
    assert (job["ranks"], job["measured"], job["incomplete"], job["dropped_records"]) == (8, 5, 0, 0)


def test_a_fork_and_a_reload_leave_one_whole_trace(record, tool, tmp_path):
    record(Job("reload", steps=3))
    report = tool.report(tmp_path)
    assert len(list(tmp_path.glob("*.skew"))) == 2
    assert (report["job"]["collectives"], report["warnings"]) == (12, [])


def test_an_abort_names_the_rank_that_never_called(record, tool, tmp_path):
    record(Job("abort", steps=2, ranks=3, env={"RIG_CULPRIT": "1"}))
    report = tool.report(tmp_path)
    assert (report["job"]["collectives"], report["job"]["incomplete"]) == (4, 1)
    hang = report["findings"][0]
    assert (hang["cause"], hang["kind"], hang["ranks"]) == ("hang", "never_called", [1])
    assert report["wait_ns"]["total"] >= report["wait_ns"]["hang"] == hang["wait_ns"] > 3e9
