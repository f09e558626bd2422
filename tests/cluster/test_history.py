"""The history's file, and `jobs`."""

import json
import os
import random
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest


def ids(cluster, *words):
    return [job["id"] for job in cluster.ask("jobs", *words)["jobs"]]


def test_jobs_are_listed_by_cost_with_their_top_finding(cluster, tool):
    jobs = cluster.with_bad_gpu().ask("jobs")["jobs"]
    assert (jobs[0]["id"], jobs[0]["user"], jobs[-1]["id"], jobs[-1]["findings"]) == ("sim3", "bo", "sim1", [])
    report = tool.report(cluster.folder, "--job", "sim3")
    assert jobs[0]["lost_share"] == report["job"]["lost_share"]
    assert jobs[0]["findings"][0]["id"] == report["findings"][0]["id"]
    text = tool("jobs", cluster.folder).stdout
    assert text.index("sim3") < text.index("rank 1 on node1") < text.index("sim1")


def test_nothing_counts_twice_and_a_second_reading_opens_no_trace(cluster):
    first = cluster.with_bad_gpu().ask("jobs")
    shutil.copytree(cluster.folder / "job2", cluster.folder / "copy")
    (cluster.folder / "job3").rename(cluster.folder / "moved")
    assert cluster.ask("jobs") == first
    for trace in cluster.folder.rglob("*.skew"):
        status = trace.stat()
        trace.write_bytes(bytes(status.st_size))
        os.utime(trace, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert cluster.ask("jobs") == first


def test_a_job_is_read_again_when_more_of_it_comes(cluster, tmp_path):
    late = max(cluster.run([0, 1, 2, 3], 3).glob("*.skew"))
    late.rename(tmp_path / "aside")
    assert [job["ranks"] for job in cluster.ask("jobs")["jobs"]] == [7]
    (tmp_path / "aside").rename(late)
    assert [job["ranks"] for job in cluster.ask("jobs")["jobs"]] == [8]


def test_it_outlives_the_traces(cluster, tool):
    before = cluster.with_bad_gpu().ask("health")
    next((cluster.folder / "job2").glob("*.skew")).unlink()
    for trace in (cluster.folder / "job2").glob("*.skew"):
        trace.touch()
    assert cluster.ask("health") == before
    for job in cluster.folder.glob("job*"):
        shutil.rmtree(job)
    assert cluster.ask("health") == before
    assert json.loads(tool("health", "--history", cluster.history, "--format", "json").stdout) == before


def test_writers_run_side_by_side_and_may_be_killed(cluster, tool):
    for number in range(12):
        cluster.run([number, 12, 13], number % 6)
    expected = cluster.ask("jobs", "--history", cluster.folder.with_name("alone"))
    draw = random.Random(1)
    for kill in [True] * 6 + [False]:
        writers = [subprocess.Popen([tool.path, "health", cluster.folder], stdout=subprocess.DEVNULL) for _ in range(3)]
        if kill:
            time.sleep(draw.uniform(0.01, 0.15))
            for writer in writers:
                writer.kill()
        statuses = [writer.wait() for writer in writers]
        assert kill or statuses == [0, 0, 0]
    assert cluster.ask("jobs") == expected
    assert sqlite3.connect(cluster.history).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize(
    ("change", "complaint"), [("user_version = 99", "has format 99"), ("application_id = 1", "not a history")]
)
def test_another_database_is_left_as_it_is(cluster, tool, change, complaint):
    cluster.with_bad_gpu().ask("jobs")
    sqlite3.connect(cluster.history).execute(f"PRAGMA {change}").connection.close()
    before = cluster.history.read_bytes()
    assert complaint in tool("jobs", cluster.folder, status=1).stderr
    assert cluster.history.read_bytes() == before


def test_a_damaged_history_gives_an_answer_or_names_itself(tool, tmp_path):
    # A stored one, since a fresh one has other dates and paths in every run.
    whole, draw = (Path(__file__).parents[1] / "fixtures/history-v1/history.sqlite").read_bytes(), random.Random(2)
    history = tmp_path / "damaged.sqlite"
    used = [place for place, byte in enumerate(whole) if byte]
    for _ in range(60):
        damaged = bytearray(whole)
        for place in draw.sample(used, 4):
            damaged[place] = draw.randrange(256)
        history.write_bytes(damaged)
        for words in (["health"], ["health", "--to", "2030-01-01"], ["jobs", "--format", "html"]):
            done = subprocess.run([tool.path, *words, "--history", history], capture_output=True)
            assert done.returncode == 0 or (done.returncode == 1 and history.name.encode() in done.stderr)


def test_a_damaged_weighing_is_made_again(cluster, tool):
    words = ("health", "--history", cluster.history, "--format", "json")
    cluster.with_bad_gpu().ask("health")
    right = tool(*words).stdout
    for change in ("substr(bytes, 1, 40)", "replace(bytes, 'node', 'mode')", "x''"):
        with sqlite3.connect(cluster.history) as database:
            assert database.execute(f"UPDATE cache SET bytes = {change}").rowcount == 1
        database.close()
        assert tool(*words).stdout == right


def test_a_wrong_folder_gets_no_file_and_a_link_is_not_followed(cluster, tool, tmp_path):
    (tmp_path / "notes.json").write_text("{}")
    tool("health", tmp_path, status=1)
    assert os.listdir(tmp_path) == ["notes.json"]
    cluster.run([0, 1])
    cluster.history.symlink_to(tmp_path / "victim")
    assert "is a link" in tool("health", cluster.folder, status=1).stderr
    assert not (tmp_path / "victim").exists()


def test_a_folder_that_cannot_be_written_is_read_all_the_same(cluster, tool):
    cluster.run([0, 1])
    cluster.ask("jobs")
    cluster.run([0, 1])
    script = 'mount --bind -o ro "$1" "$1" && exec "$0" jobs "$1" --format json'
    words = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, tool.path, cluster.folder]
    assert len(json.loads(subprocess.check_output(words))["jobs"]) == 2
    assert "sim2" not in tool("jobs", "--history", cluster.history).stdout


@pytest.mark.parametrize(
    "time",
    [
        "2026-11-16T10:30:00Z",
        "2026-11-16 10:30 UTC",
        "2026-11-16t10:30:00.123456789z",
        "2026-11-16 10:30:00.5 +0000 UTC",
        "2026-11-16T12:30:00+02:00",
        "2026/11/16 10:30",
    ],
)
def test_times_as_alerts_give_them(cluster, time):
    cluster.with_bad_gpu()
    assert sorted(ids(cluster, "--from", time)) == ["sim3", "sim4"]
    assert sorted(ids(cluster, "--to", time)) == ["sim1", "sim2"]


@pytest.mark.parametrize("time", ["11/12/2026", "2026-02-30", "2026-11-16 25:00", "2026-11-16 10:30 CST", "yesterday"])
def test_a_time_that_is_wrong_or_ambiguous_is_refused(cluster, tool, time):
    assert "--from" in tool("jobs", cluster.run([0, 1]), "--from", time, status=2).stderr


def test_a_report_takes_utc_times(cluster, tool):
    job = cluster.run([0, 1, 2, 3], 3)
    whole, part = (tool.report(job, *words)["job"]["collectives"] for words in ([], ["--from", "2026-11-16T09:00:02Z"]))
    assert whole > part == pytest.approx(tool.report(job, "--from", "2s")["job"]["collectives"], abs=8)
    assert "began at 2026-11-16" in tool("report", job, "--to", "2026-11-15T09:00:00Z", status=1).stderr
    assert tool("report", job, "--from", "2026-11-17T09:00:00Z").stdout.startswith("No verdict")
    cluster.run([0, 1])
    assert tool.report(cluster.folder, "--from", "2026-11-16T09:00:02Z")["job"]["id"] == "sim1"
