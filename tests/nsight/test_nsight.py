"""Exports, read back from real Nsight Systems. `scripts/test nsight` runs these."""

import json
import os
import re
import sqlite3
import statistics
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from demo import demo_job
from outputs.viewers import export_rows, read_nvtxt, simulate, write_hostile_job
from rig import Job, Rig

DEPS = Path(__file__).parents[2] / "build/deps"
OLD = DEPS / "nsight-2022/usr/lib/nsight-systems"  # has ImportNvtxt
OLD_LIBRARIES = {"LD_LIBRARY_PATH": str(OLD / "host-linux-x64")}
NEW = next(DEPS.glob("nsight-2026/nsight-compute-*"), None)  # has only nsys
pytestmark = pytest.mark.skipif(NEW is None or not OLD.exists(), reason="scripts/test nsight downloads Nsight")


def read_back(report, origin=None):
    """Our ranges and marks as read_nvtxt gives them, and the report's own NVTX events by text."""
    if origin is None:
        info = [OLD / "host-linux-x64/ImportNvtxt", "--cmd", "info", "-i", report]
        origin = int(subprocess.check_output(info, env=OLD_LIBRARIES, text=True).splitlines()[0].split()[-1])
    exported = report.with_suffix(".json")
    subprocess.run([OLD / "bin/nsys", "export", "-t", "json", "-q", "true", "-o", exported, report], check=True)
    names, ours, theirs = {}, [], {}
    for record in map(json.loads, exported.read_text().splitlines()):
        for kind in ("Process", "Thread"):
            if named := record.get("NvtxtMetaEvent", {}).get(kind):
                names[int(named[f"Global{kind}Id"])] = named["Name"]
        if "NvtxtEvent" in record:
            ours.append(record["NvtxtEvent"]["Nvtx"])
        elif "Text" in record.get("NvtxEvent", {}):
            theirs[record["NvtxEvent"]["Text"]] = int(record["NvtxEvent"]["Timestamp"])

    def unpack(event):
        thread = int(event["GlobalTid"])
        end = origin + int(event["EndTimestamp"]) if "EndTimestamp" in event else None
        return names[thread >> 24 << 24], names[thread], origin + int(event["Timestamp"]), end, event["Text"]

    return [unpack(event) for event in ours], theirs


@pytest.fixture(scope="module")
def jobs(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    Rig(build).run(demo_job(folder / "rig", build / "lib"), cwd=folder)
    simulate(build, folder / "64 ranks", 64, 40)
    write_hostile_job(folder / "hostile names")
    return folder


@pytest.mark.parametrize("name", ["rig", "64 ranks", "hostile names"])
def test_every_range_reads_back_exact_to_the_nanosecond(tool, jobs, tmp_path, name):
    report = tmp_path / "100% of the job.nsys-rep"
    on_path = {"PATH": f"{OLD.parents[1] / 'bin'}:/bin"}
    said = tool("export", jobs / name, "--format", "nsight", "-o", report, env=on_path).stderr
    shift = sum(int(ms) * 1_000_000 for ms in re.findall(r"times are (\d+) ms later", said))
    assert list(tmp_path.iterdir()) == [report]
    found, _ = read_back(report)
    assert Counter(found) == Counter(read_nvtxt(tool("export", jobs / name, "--format", "nvtxt").stdout))
    arrivals = Counter(begin - shift for _, _, begin, _, text in found if text.startswith("AllReduce"))
    assert arrivals == Counter(int(row["arrival_ns"]) for row in export_rows(tool, jobs / name))
    print(f"\n{name}: {len(found)} ranges and marks, all exact")


@pytest.mark.parametrize("name", ["rig", "64 ranks", "hostile names"])
def test_a_replay_gives_the_same_ranges(tool, jobs, tmp_path, name):
    report, database = tmp_path / "100%p.nsys-rep", tmp_path / "job.sqlite"
    said = tool("export", jobs / name, "--format", "nsight", "-o", report, "--nsight", NEW).stderr
    assert re.search(r"as long as the timeline lasts, [\d.]+ m?s", said)
    assert list(tmp_path.iterdir()) == [report]
    nsys = NEW / "host/target-linux-x64/nsys"
    subprocess.run([nsys, "export", "-t", "sqlite", "-q", "true", "-o", database, report], check=True)
    query = sqlite3.connect(database).execute
    found = query("select start, end, value from NVTX_EVENTS join StringIds on textId = id").fetchall()
    written = read_nvtxt(tool("export", jobs / name, "--format", "nvtxt").stdout)

    # The replay begins when nsys does, so times are compared from the first event.
    def times_by_text(events):
        origin, times = min(begin for begin, _, _ in events), defaultdict(list)
        for begin, end, text in events:
            times[text, "begin"].append(begin - origin)
            times[text, "end"] += [] if end is None else [end - origin]
        return {key: sorted(values) for key, values in times.items()}

    wanted, got = times_by_text([event[2:] for event in written]), times_by_text(found)
    assert wanted.keys() == got.keys()
    worst = max(abs(a - b) for key in wanted for a, b in zip(wanted[key], got[key], strict=True))
    print(f"\n{name}: {len(found)} ranges and marks replayed, at most {worst} ns off")
    assert worst <= 5  # nsys converts the times to its own clock, and rounds
    scopes = {path for (path,) in query("select path from NVTX_SCOPES")}
    assert {row for host, row, *_ in written if host != "findings"} <= scopes


def profile(build, folder):
    """Two ranks, each under its own nsys."""
    rig = Rig(build)
    env = {"NCCL_PROFILER_PLUGIN": "skew", "NCCL_SKEW_DIR": str(folder / "traces"), "HOME": str(folder)}
    nsys = [str(OLD / "bin/nsys"), "profile", "-t", "nvtx", "-s", "none", "--cpuctxsw=none", "-o", "rank%q{RANK}"]
    # nsys itself must not find the fake driver.
    outside = ["env", f"LD_LIBRARY_PATH={OLD_LIBRARIES['LD_LIBRARY_PATH']}"]
    inside = ["env", f"LD_LIBRARY_PATH={build / 'rig'}:{rig.nccl.parent}:{build / 'lib'}"]
    rig.run(Job(steps=100, late_host_us={1: 20_000}, env=env, launcher=outside + nsys + inside), cwd=folder)
    return folder / "traces", folder / "rank1.nsys-rep"


def test_a_merge_lines_up_with_the_users_report(tool, build, jobs, tmp_path):
    traces, own = profile(build, tmp_path)
    before, merged = own.read_bytes(), tmp_path / "merged.nsys-rep"
    words = ["--format", "nsight", "--merge", own, "--nsight", OLD]
    assert "lined up by 200 marks of node1" in tool("export", traces, *words, "-o", merged).stderr
    assert own.read_bytes() == before
    found, theirs = read_back(merged, origin=0)
    assert Counter(found) == Counter(read_nvtxt(tool("export", traces, *words[2:], "--format", "nvtxt").stdout))

    # By the trace, each kernel began a known time after its mark. The merged report must show that same distance.
    (member,) = (c for c in tool.dump(traces, "communicator") if c["rank"] == 1)
    operations = {op["sequence"]: op for op in tool.dump(traces, "operation") if op["stream"] == member["stream"]}
    rows = {int(row["sequence"]): row for row in export_rows(tool, traces, "--ranks", "1")}
    errors = []
    for _, row, begin, _, text in found:
        if row == "rank 1" and (named := re.match(r"AllReduce #(\d+)", text)):
            sequence = int(named[1])
            lead = int(rows[sequence]["arrival_ns"]) - int(rows[sequence]["launch_ns"])
            lead -= operations[sequence]["enqueued"] - operations[sequence]["launched"]
            errors.append(theirs[f"AllReduce:{sequence} comm={member['id']} rank=1 peer=-1"] + lead - begin)
    print(f"\n{len(errors)} marks lie {min(errors)} ns or more after our times, median {statistics.median(errors)} ns")
    assert len(errors) >= 190
    assert min(errors) > -20_000 and statistics.median(errors) < 100_000

    assert "another run" in tool("export", jobs / "rig", *words, "-o", tmp_path / "no.nsys-rep", status=1).stderr
    assert "would be overwritten" in tool("export", traces, *words, "-o", own, status=1).stderr


@pytest.mark.parametrize("user", [[], ["setpriv", "--bounding-set=-sys_admin"]], ids=["root", "unprivileged"])
def test_a_report_holds_no_secret_of_any_process(tool, jobs, tmp_path, user):
    planted = os.environ | {"API_TOKEN": "hunter2-planted"}
    with subprocess.Popen(["sh", "-c", "read line", "hunter2-argument"], env=planted, stdin=subprocess.PIPE):
        for nsight, nsys in ((NEW, NEW / "host/target-linux-x64/nsys"), (OLD, OLD / "bin/nsys")):
            report, text = tmp_path / "job.nsys-rep", tmp_path / "job.json"
            words = [*user, tool.path, "export", jobs / "rig", "--format", "nsight", "-o", report, "--nsight", nsight]
            subprocess.run(words, env=planted, check=True)
            subprocess.run([nsys, "export", "-t", "json", "-q", "true", "-f", "true", "-o", text, report], check=True)
            assert b"AllReduce" in text.read_bytes() and b"hunter2" not in text.read_bytes() + report.read_bytes()


def test_reports_of_real_nccl_are_read_through_nsys(tool, build, tmp_path):
    nsys = NEW / "host/target-linux-x64/nsys"
    # nsys itself cannot start with the rig's stand-ins for the driver on its path.
    script = """path=$LD_LIBRARY_PATH; unset LD_LIBRARY_PATH LD_PRELOAD
        exec "$0" profile -t nccl --nccl-trace=all -s none --cpuctxsw=none -o "rank $RANK" \\
            env LD_LIBRARY_PATH="$path" "$@"
    """
    Rig(build).run(Job(ranks=4, steps=30, late_host_us={2: 60_000}, launcher=["sh", "-c", script, str(nsys)]), tmp_path)
    (tmp_path / "scratch").mkdir()
    env = {"PATH": f"{nsys.parent}:/usr/bin:/bin", "TMPDIR": tmp_path / "scratch"}
    report = json.loads(tool("report", tmp_path, "--format", "json", env=env).stdout)
    assert (report["job"]["ranks"], report["job"]["measured"], report["findings"][0]["ranks"]) == (4, 60, [2])
    assert not list(tmp_path.rglob("*.sqlite")) and not list(tmp_path.glob("scratch/nccl-skew*"))
