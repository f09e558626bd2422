"""From the GPU's timer to a fake PHC, through real NCCL."""

import time

import pytest
from fake_host import SECOND, TAI, FakeHost, raw_now
from rig import Job
from tool import findings, warned

PACE = {0: 20_000}  # microseconds a step, which leaves the probe a core


@pytest.fixture
def hosts(tmp_path_factory, build):
    """Makes hosts whose PHCs are on TAI, and are named, since their drift is not that of the system clock."""

    def make(count, drift_ppb=0):
        made = [FakeHost(tmp_path_factory.mktemp("host"), build) for _ in range(count)]
        offset = time.time_ns() - raw_now() + TAI
        for number, host in enumerate(made):
            host.truth = offset, drift_ppb
            host.clock(0, *host.truth, method=["precise", "extended", "basic"][number % 3])
            host.interface("eth0", 0)
            host.env["NCCL_SKEW_PHC"] = "eth0"
        return made

    return make


def job_on(hosts, steps=100, ranks_per_host=1, **env):
    host_env = {number: host.env for number, host in enumerate(hosts)}
    ranks = len(hosts) * ranks_per_host
    return Job(ranks=ranks, ranks_per_host=ranks_per_host, steps=steps, late_host_us=PACE, host_env=host_env, env=env)


def await_reads(running, host, count):
    running.until(lambda: len(host.reads()) >= count, timeout_s=60)


def bound_widths(run, report, hosts):
    """Checks each timer's bounds against the truth."""
    widths = []
    for row, host in zip(report["ranks"], hosts, strict=True):
        found = row["gpu_timer_offset_ns"]
        offset, drift = host.truth
        raw = (row["gpu_timer_offset_at_ns"] - offset) * SECOND // (SECOND + drift)
        timer, ppm = run.timer(row["rank"])
        truth = timer + raw + round(raw * ppm * 1e-6) - row["gpu_timer_offset_at_ns"]
        assert found["lower"] <= truth <= found["upper"]
        widths.append(found["upper"] - found["lower"])
    return widths


def test_stamps_map_to_phc_time_and_the_probe_tightens_the_bound(record, tool, tmp_path, hosts):
    widths = {}
    for probe in ("off", "periodic"):
        pair = hosts(2, drift_ppb=7000)
        folder = tmp_path / probe
        run = record(job_on(pair, steps=200, NCCL_SKEW_PROBE=probe, NCCL_SKEW_DIR=str(folder)))
        report = tool.report(folder)
        assert [host["clock"] for host in report["hosts"]] == ["phc", "phc"]
        assert not findings(report, "clock_error")
        assert any(sample["tick_ns"] for sample in tool.dump(folder, "timer_sample")) == (probe == "periodic")
        widths[probe] = bound_widths(run, report, pair)
    print(widths)
    assert min(widths["periodic"]) < min(widths["off"])


def test_a_step_of_1040_s_and_a_host_on_utc_are_each_just_that(start, tool, tmp_path, hosts):
    five = hosts(5)
    five[1].clock(0, five[1].truth[0] - TAI)
    running = start(job_on(five, steps=150))
    await_reads(running, five[3], 16)
    five[3].clock(0, five[3].truth[0] + 1040 * SECOND)
    running.wait()
    found = {finding["ranks"][0]: finding for finding in findings(tool.report(tmp_path), "clock_error")}
    assert {rank: (f["kind"], f["clock_link"]) for rank, f in found.items()} == {
        1: ("timescale", "phc"),
        3: ("step", "phc"),
    }
    assert "on UTC among hosts on TAI" in found[1]["summary"]
    assert "a step of 1040 s" in found[3]["summary"]
    assert found[3]["size_ns"] == pytest.approx(1040 * SECOND, abs=20_000_000)


def test_one_rank_reads_for_its_host_and_a_phc_that_goes_is_reported(start, tool, tmp_path, hosts):
    pair = hosts(2)
    running = start(job_on(pair, ranks_per_host=2, steps=150))
    await_reads(running, pair[1], 8)
    pair[1].clock(0, 0, state="gone")
    running.wait()
    assert pair[0].most_reads_in_a_second() <= 8
    assert warned(
        tool.report(tmp_path), "on node1, /dev/ptp0 cannot be read: No such device; the system clock stood in"
    )


@pytest.mark.parametrize(
    ("env", "words", "launches"),
    [
        ({"RIG_PROBE_NO_MAPPING": "1"}, "confidential computing", range(1)),
        ({"RIG_PROBE_START_US": "1500000"}, "did not answer in time", range(1, 2)),
        ({"CUDA_DEVICE_MAX_CONNECTIONS": "1"}, "at the start only", range(1, 5)),
        ({"RIG_PROBE_RESET_AFTER": "4"}, "context has been reset", range(1, 5)),
    ],
    ids=["no mapping", "full GPU", "one queue", "reset"],
)
def test_the_probe_steps_aside_and_the_job_goes_on(record, tool, tmp_path, env, words, launches):
    own = {"NCCL_SKEW_PROBE": "periodic", "RIG_PROBE_LOG": "1", **env}
    run = record(Job(steps=60, late_host_us=PACE, rank_env={0: own}))
    report = tool.report(tmp_path)
    assert warned(report, words)
    assert run.outputs[0].count("rig: probe launched") in launches
    assert report["job"]["incomplete"] == 0
