"""nccl_skew.report and Parquet, read by real pandas and Arrow."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import nccl_skew
import pytest
from outputs.viewers import SHOWN_HOSTS, simulate, write_hostile_job
from tool import lacking

FRAMES = Path(__file__).parents[2] / "build/deps/frames"  # needs.sh fills it


@pytest.fixture(scope="module", autouse=True)
def pandas(build):
    if not (FRAMES / "complete").exists():
        lacking("scripts/test installs pandas and pyarrow")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(FRAMES)
        patch.setenv("PATH", str(build / "bin"), prepend=os.pathsep)
        yield __import__("pandas")


@pytest.fixture(scope="module")
def job(build, tmp_path_factory):
    return simulate(build, tmp_path_factory.mktemp("job"), 16, 60)


def test_findings_are_the_commands(tool, job):
    report, expected = nccl_skew.report(job), tool.report(job)
    assert report.json == expected
    late = next(finding for finding in report.findings if finding.cause == "arrival_jitter")
    assert late.ranks == [5] and late["chain"][-1] == 5 and late.lost_share > 0
    assert str(report) == tool("report", job).stdout


def test_frames_add_up_to_the_report(job):
    report = nccl_skew.report(str(job))
    operations, ranks, links = report.operations, report.ranks, report.links
    assert operations.groupby("culprit").arrival_jitter_ns.sum().idxmax() == 5
    assert (
        operations.arrival_jitter_ns.sum() == ranks.arrival_jitter_ns.sum() == report.json["wait_ns"]["arrival_jitter"]
    )
    assert list(ranks.caused_wait_ns) == [rank["caused_wait_ns"] for rank in report.json["ranks"]]
    assert list(links.jitter_p99_ns) == [link["jitter_ns"]["p99"] for link in report.json["links"]]
    assert tuple(links.loc[links.jitter_p99_ns.idxmax(), ["from", "to"]]) == (0, 4)
    assert operations.culprit.isna().any() and operations.culprit.dtype == "Int64"


@pytest.mark.parametrize("table", ["operations", "ranks", "links"])
def test_parquet_has_what_csv_has(pandas, tool, job, tmp_path, table):
    tool("export", job, "--format", "parquet", "-o", tmp_path / "new folder")
    parquet = pandas.read_parquet(tmp_path / f"new folder/{table}.parquet", dtype_backend="pyarrow")
    text = tool("export", job, "--format", "csv", "--table", table).stdout
    csv = pandas.read_csv(io.StringIO(text), dtype=dict(parquet.dtypes), float_precision="round_trip")
    assert len(parquet) > 0
    pandas.testing.assert_frame_equal(parquet, csv)


def test_a_table_of_several_row_groups_is_whole(build, tool, tmp_path):
    import pyarrow.parquet

    job = simulate(build, tmp_path / "job", 64, 2000)
    tool("export", job, "--format", "parquet", "-o", tmp_path / "job.parquet")
    file = pyarrow.parquet.ParquetFile(tmp_path / "job.parquet")
    assert file.num_row_groups > 1
    total = file.read().column("arrival_jitter_ns").to_pandas().sum()
    assert total == tool.report(job)["wait_ns"]["arrival_jitter"]


def test_names_stay_text_and_an_empty_table_has_its_columns(tmp_path):
    report = nccl_skew.report([write_hostile_job(tmp_path / "--all")])
    assert list(report.ranks.host) == SHOWN_HOSTS
    assert report.links.empty and "jitter_p99_ns" in report.links


def test_a_selection_holds_for_the_tables(job):
    report = nccl_skew.report(job, ranks=range(4, 6), start=0.1, end="300ms")
    assert set(report.operations["rank"]) == set(report.ranks["rank"]) == {4, 5}
    assert report.operations.arrival_ns.between(0.09e9, 0.31e9).all()


def test_a_report_stays_with_its_job_when_a_newer_one_comes(build, tmp_path):
    subprocess.run([build / "bin/simulate-job", tmp_path / "a"], check=True)
    report = nccl_skew.report(tmp_path)
    subprocess.run([build / "bin/simulate-job", tmp_path / "b", "mixed"], check=True)
    assert len(report.ranks) == 8 and len(nccl_skew.report(tmp_path, job="sim7").ranks) == 16


def test_bad_input_raises_the_commands_message(tmp_path):
    with pytest.raises(nccl_skew.Error, match="no traces in this folder"):
        nccl_skew.report(tmp_path)


def test_parquet_needs_a_place_and_spares_a_file_that_is_in_the_way(tool, job, tmp_path):
    assert "needs -o" in tool("export", job, "--format", "parquet", status=2).stderr
    (tmp_path / "notes").write_text("mine")
    assert (
        "cannot make the folder"
        in tool("export", job, "--format", "parquet", "-o", tmp_path / "notes", status=1).stderr
    )
    assert (tmp_path / "notes").read_text() == "mine"


def test_importing_it_and_marking_need_neither_pandas_nor_a_plugin():
    script = """
import json, sys, nccl_skew
for _ in range(100):
    nccl_skew.step()
    with nccl_skew.phase("x"):
        pass
print(json.dumps([name for name in ("pandas", "pyarrow", "torch") if name in sys.modules]))
"""
    package = Path(nccl_skew.__file__).parents[1]
    assert json.loads(subprocess.check_output([sys.executable, "-B", "-c", script], cwd=package)) == []
