"""CSV, NVTXT, the cuts, and what happens where Nsight is missing or fails. tests/nsight has the real one."""

import shlex
import subprocess
from collections import Counter

import pytest
from tool import lacking
from viewers import HOSTILE_GROUP, SHOWN_HOSTS, export_rows, read_nvtxt

MS = 1_000_000


def nvtxt(tool, *words):
    return read_nvtxt(tool("export", *words, "--format", "nvtxt").stdout)


def collectives(events):
    return [event for event in events if event[4].startswith("AllReduce")]


def test_duckdb_sums_the_csv_to_the_report(packages, tool, job, tmp_path):
    import duckdb

    tool("export", job, "--format", "csv", "-o", tmp_path / "job.csv")
    table, report = duckdb.read_csv(str(tmp_path / "job.csv")), tool.report(job)
    types = dict(zip(table.columns, map(str, table.types), strict=True))
    assert {kind for name, kind in types.items() if name.endswith("_ns")} == {"BIGINT"}
    assert table.aggregate("count(distinct operation)").fetchall() == [(report["job"]["collectives"],)]
    sums = "rank, sum(arrival_jitter_ns), sum(network_jitter_ns), sum(unresolved_ns), max(arrival_skew_ns)"
    assert sorted(table.aggregate(sums, "rank").fetchall()) == [
        (rank["rank"], *list(rank["wait_ns"].values())[1:], rank["arrival_skew_ns"]["max"]) for rank in report["ranks"]
    ]
    sound = "arrival_ns between arrival_lower_ns and arrival_upper_ns and arrival_ns + wait_ns = release_ns"
    assert len(table.filter(sound)) == len(table)
    assert table.filter("host = 'node3'").aggregate("avg(clock_offset_ns)").fetchall()[0][0] == pytest.approx(
        20 * MS, 0.01
    )


def test_the_timeline_splits_each_collective_and_names_the_culprit(tool, job):
    events, rows = nvtxt(tool, job), export_rows(tool, job)
    drawn = Counter((host, row.split(" (")[0], begin) for host, row, begin, _, _ in collectives(events))
    assert drawn == Counter((row["host"], f"rank {row['rank']}", int(row["arrival_ns"])) for row in rows)
    waits = Counter()
    for _, _, begin, end, text in events:
        if text.startswith("wait for rank"):
            waits[text.split()[3]] += end - begin
    assert waits.most_common(1)[0][0] == "5"
    assert waits.total() == tool.report(job)["wait_ns"]["arrival_jitter"]
    assert any(row == "rank 0 sends" and text.startswith("to rank 4") for _, row, _, _, text in events)
    assert [text for host, _, _, _, text in events if host == "findings"] == [
        finding["summary"] for finding in tool.report(job)["findings"]
    ]


def test_a_hang_is_marked(tool, build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path, "hang"], check=True)
    hang, marks = tool.report(tmp_path)["findings"][0], [event for event in nvtxt(tool, tmp_path) if event[3] is None]
    assert ("findings", hang["id"], hang["begin_ns"], None, hang["summary"]) in marks
    unfinished = [row for row in export_rows(tool, tmp_path) if row["set_aside"] == "unfinished"]
    assert all(row["arrival_ns"] == row["clock_offset_ns"] == "" and None not in row for row in unfinished)
    assert len([mark for mark in marks if "(unfinished)" in mark[4]]) == len(unfinished) > 0


def test_every_export_can_be_cut(tool, job):
    whole = export_rows(tool, job)
    group = whole[0]["communicator_id"]
    first = {row["operation"]: int(row["arrival_ns"]) for row in reversed(whole)}
    for words, keeps in (
        (["--ranks", "4-5"], lambda row: row["rank"] in ("4", "5")),
        (["--comm", group[:8]], lambda row: row["communicator_id"] == group),
        (["--from", "500ms", "--to", "0.7s"], lambda row: 500 * MS <= first[row["operation"]] <= 700 * MS),
    ):
        wanted = sorted(int(row["arrival_ns"]) for row in whole if keeps(row))
        assert 0 < len(wanted) < len(whole)
        assert sorted(int(row["arrival_ns"]) for row in export_rows(tool, job, *words)) == wanted
        assert sorted(event[2] for event in collectives(nvtxt(tool, job, *words))) == wanted


def test_the_neighbourhood_of_the_worst_stall(tool, job):
    worst = tool.report(job, "--explain", "worst")
    arrivals = [rank["arrival_ns"] for rank in worst["ranks"]]
    near = [int(row["arrival_ns"]) for row in export_rows(tool, job, "--worst", "1", "--around", "20ms")]
    assert set(arrivals) < set(near)
    assert min(arrivals) - 35 * MS < min(near) < min(arrivals) - 10 * MS
    assert max(arrivals) + 10 * MS < max(near) < max(arrivals) + 35 * MS


def test_names_stay_text(tool, hostile_job):
    rows = export_rows(tool, hostile_job)
    assert {row["host"] for row in rows} == {"'=1+1" if host == "=1+1" else host for host in SHOWN_HOSTS}
    assert {row["communicator"] for row in rows} == {"pg " + HOSTILE_GROUP.replace("\r\n", "\\x0d\\x0a")}
    text = tool("export", hostile_job, "--format", "nvtxt").stdout
    assert all(line.isprintable() and line.count('"') in (0, 2) for line in text.splitlines())
    assert '\\"' not in text
    assert len(collectives(read_nvtxt(text))) == len(rows) == 160


def test_a_large_timeline_is_warned_of(tool, job):
    count = len([event for event in nvtxt(tool, job) if event[0] != "findings"])
    assert tool("export", job, "--format", "nvtxt", "--warn-above", count).stderr == ""
    assert f"{count} ranges and marks" in tool("export", job, "--format", "nvtxt", "--warn-above", count - 1).stderr


def test_without_nsight_it_writes_the_text_and_the_command(tool, job, tmp_path):
    report = tmp_path / "my job.nsys-rep"
    said = tool("export", job, "--format", "nsight", "-o", report, "--nsight", tmp_path).stderr
    text = report.with_suffix(".nvtxt")
    assert list(tmp_path.iterdir()) == [text]
    assert text.read_text() == tool("export", job, "--format", "nvtxt").stdout
    assert shlex.split(said.splitlines()[1]) == ["ImportNvtxt", "--cmd", "create", "-n", str(text), "-o", str(report)]


def test_nsys_sees_no_secret_of_ours_or_of_another_process(tool, job, tmp_path):
    nsys = tmp_path / "nsight/nsys"
    nsys.parent.mkdir()
    nsys.write_text(f"#!/bin/sh\ncat /proc/*/environ /proc/*/cmdline > {tmp_path}/seen\n")
    nsys.chmod(0o755)
    planted = {"PATH": "/bin", "API_TOKEN": "hunter2"}
    with subprocess.Popen(["sh", "-c", "read line", "hunter2"], env=planted, stdin=subprocess.PIPE):
        words = [tool.path, "export", job, "--format", "nsight", "-o", tmp_path / "a.nsys-rep", "--nsight", nsys]
        if subprocess.run(words, env=planted, capture_output=True).returncode == 0:
            lacking("there is no replay here: it needs NVTX's headers, and namespaces")
    seen = (tmp_path / "seen").read_bytes()
    assert b"--trace=nvtx" in seen and b"hunter2" not in seen


def test_an_importer_is_found_from_nsys_on_the_path_and_its_failure_loses_nothing(tool, job, tmp_path):
    for program in ("nsight/target-linux-x64/nsys", "nsight/host-linux-x64/ImportNvtxt"):
        (tmp_path / program).parent.mkdir(parents=True)
        (tmp_path / program).write_text('#!/bin/sh\necho "out of memory" >&2\necho half > "$6"\nexit 1\n')
        (tmp_path / program).chmod(0o755)
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/nsys").symlink_to("../nsight/target-linux-x64/nsys")
    report = tmp_path / "job.nsys-rep"
    report.write_text("the old one")
    env = {"PATH": str(tmp_path / "bin")}
    said = tool("export", job, "--format", "nsight", "-o", report, status=1, env=env).stderr
    assert said.strip().endswith("host-linux-x64/ImportNvtxt failed: out of memory")
    assert report.read_text() == "the old one"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bin", "job.nsys-rep", "nsight"]


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("--format nsight", 2, "needs a file"),
        ("--format perfetto", 2, "binary"),
        ("--format csv --merge a.nsys-rep", 2, "go with --format nsight"),
        ("--format csv --around 1s", 2, "goes with --worst"),
        ("--format csv --worst 0", 2, "whole number from 1"),
        ("--format csv -o a.csv --from 1h", 1, "no operation"),
        ("--format perfetto -o a.pftrace --from 1h", 1, "no operation"),
        ("--format nvtxt --merge missing.nsys-rep", 1, "cannot read missing.nsys-rep"),
        ("--format nsight -o a.nsys-rep --nsight missing", 1, "does not exist"),
        ("--format csv -o missing/a.csv", 1, "cannot write"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_file(tool, job, tmp_path, words, status, message):
    assert message in tool("export", job, *words.split(), status=status, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_replay_says_what_is_wrong_with_its_file(tool, job, tmp_path):
    text = tool("export", job, "--format", "nvtxt", "--worst", "1").stdout
    for content, message in (
        (text, "nothing is listening"),
        ("\ufeff" + text.replace("\n", "\r\n"), "nothing is listening"),
        ("RangePop, 1, 1, 1\n", "not a timeline that nccl-skew exported"),
        (text[: text.index("RangePop, ", 400)], "cut short"),
        (text + "RangePop, 1e9, 2, 100\n", f"line {text.count(chr(10)) + 1}: a number"),
    ):
        (tmp_path / "a.nvtxt").write_text(content)
        said = tool("replay", tmp_path / "a.nvtxt", status=1).stderr
        if "this build cannot replay" in said:
            pytest.skip("built without NVTX's headers")
        assert message in said
