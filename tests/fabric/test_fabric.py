"""Real NCCL across the fabric. How much step time a remedy wins back is measured by remedies.py."""

import os
import time

import pytest
from collector import until
from fabric import LEAVES, SPINES, TRAFFIC_CLASS, Fabric, address, can_build
from plant import Fault, Training, collecting, named_ports, variables
from rig import Rig
from tool import findings, lacking, warned


@pytest.fixture
def fabric():
    if not can_build():
        lacking("the fabric needs root and Linux 6.11")
    with Fabric(f"skew{os.getpid()}") as made:
        yield made


@pytest.fixture
def training(fabric, build, request, tmp_path):
    if not (build / "rig/rig-job").exists():
        lacking("the rig is not built")
    return Training(fabric, Rig(build, request.config.getoption("--nccl")), tmp_path)


def test_a_collision_is_named_with_its_flows_and_the_plugin_leaves_them_alone(fabric, training, tool):
    fault = Fault("collision", "leaf1", "spine0")
    with training.running():
        flows = fabric.flows("node1")
        time.sleep(1.5)
        training.plant(fault)
        time.sleep(5)
        assert fabric.flows("node1") == flows
        assert "tos:0x" not in fabric.run("node1", "ss -tnH --tos").replace("tos:0x0", "")
    report = training.report(tool)
    assert named_ports(report) == [fault.truth]
    link = findings(report, "network_jitter")[0]["ports"][0]["links"][0]
    ((_, from_port, to_port),) = flows
    assert (link["from"], link["to"]) == (1, 2)
    ends = {"from_address": address("node1"), "to_address": address("node2")}
    assert ends | {"from_port": from_port, "to_port": to_port} in link["connections"]


def test_a_class_reaches_its_queue_and_a_switch_that_ignores_it_is_named(fabric, training, tool):
    training.env = variables(tool, "--traffic-class", TRAFFIC_CLASS)
    fabric.honour_marks(False, ["spine1"])
    with training.running():
        training.plant(Fault("neighbour"))
        time.sleep(4)
    report = training.report(tool)
    assert warned(report, "(DSCP 26) do not reach the queue on spine1:")
    assert named_ports(report) == []
    marks = {row["traffic_class"] for trace in training.traces.iterdir() for row in tool.dump(trace, "connection")}
    assert marks == {TRAFFIC_CLASS}


def test_the_collector_moves_a_colliding_flow_and_every_sum_is_right(fabric, training, tool):
    with collecting(training, tool, training.telemetry) as collector, training.running():
        time.sleep(2)
        training.plant(Fault("collision"))
        collector.says("BEGIN network_jitter")
        collector.says(r"REBIND the flow from rank [02] .* stays")
        until(lambda: sorted(fabric.spines_in_use(LEAVES[0])) == SPINES, lambda: collector.log)
    assert training.run.statuses == [0] * 4


def test_a_flow_behind_another_collector_is_moved_too(fabric, training, tool):
    peers = "--peers", f"{address('head')}:7420,{address('head')}:7430"
    with (
        collecting(training, tool, training.telemetry, *peers, port=7430) as lender,
        collecting(training, tool, training.telemetry, *peers, port=7420) as borrower,
    ):
        training.rank_env = {rank: {"NCCL_SKEW_COLLECTOR": lender.address} for rank in (1, 3)}
        with training.running():
            time.sleep(2)
            training.plant(Fault("collision", "leaf1"))
            borrower.says(r"REBIND the flow from rank [13] .* stays")
            until(lambda: sorted(fabric.spines_in_use(LEAVES[1])) == SPINES, lambda: borrower.log)
        assert "REBIND" not in lender.log
    assert training.run.statuses == [0] * 4
