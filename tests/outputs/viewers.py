"""Jobs to look at, and readers of what is exported from them."""

import csv
import io
import json
import subprocess
from collections import defaultdict

# Each would do something in a page, a spreadsheet, a terminal or a format's own syntax.
HOSTILE_HOSTS = [
    "</script><img src=x onerror=alert(1)>",
    "=1+1",
    "a\"b',\nRangePop, 1, 1, 1\\",
    "\x1b[31m\u202e<!--&amp;",
]
SHOWN_HOSTS = [*HOSTILE_HOSTS[:2], "a\"b',\\x0aRangePop, 1, 1, 1\\", "\\x1b[31m\\xe2\\x80\\xae<!--&amp;"]
HOSTILE_GROUP = '@SUM(A1)"</pre></noscript>\r\n'


def simulate(build, folder, ranks, steps, *more):
    """Four ranks to a host. Rank 5 is late, the link from 0 to 4 jitters, and node3's clock is 20 ms ahead."""
    subprocess.run([build / "bin/simulate-view-job", folder, str(ranks), str(steps), *more], check=True)
    return folder


def write_hostile_job(folder):
    """PyTorch traces of four ranks, of which rank 0 is late and rank 1 has a wrong clock."""
    folder.mkdir()
    for rank, host in enumerate(HOSTILE_HOSTS):
        events = []
        for step in range(40):
            arrival = 3000 if rank == 0 else (7 * step + 3 * rank) % 20
            group = {"Process Group Name": HOSTILE_GROUP, "Process Group Ranks": "[0, 1, 2, 3]", "Seq": step}
            when = {"ts": step * 20_000 + arrival + (700 if rank == 1 else 0), "dur": 3100 - arrival}
            events.append({"cat": "kernel", "name": "ncclDevKernel_AllReduce_Sum_f32_RING_LL", "args": group, **when})
        trace = {"distributedInfo": {"rank": rank, "world_size": 4}, "host_name": host, "traceEvents": events}
        (folder / f"rank{rank}.json").write_text(json.dumps(trace))
    return folder


def export_rows(tool, *words):
    return list(csv.DictReader(io.StringIO(tool("export", *words, "--format", "csv").stdout)))


def read_nvtxt(text):
    """Ranges and marks as (process, row, begin, end, text), where a mark has no end. It checks that ranges nest."""
    names, stacks, latest, events = {}, defaultdict(list), defaultdict(int), []
    for line in text.splitlines():
        head, _, label = line.partition('"')
        command, *fields = (field.strip() for field in head.rstrip(", ").split(","))
        if command in ("NameProcess", "NameOsThread"):
            names[tuple(fields)] = label[:-1]
        elif command in ("RangePush", "RangePop", "Marker"):
            time, row = int(fields[0]), (names[fields[1],], names[tuple(fields[1:3])])
            if command == "Marker":
                events.append((*row, time, None, label[:-1]))
                continue
            assert time >= latest[row]
            latest[row] = time
            if command == "RangePush":
                stacks[row].append((time, label[:-1]))
            else:
                begin, label = stacks[row].pop()
                events.append((*row, begin, time, label))
    assert not any(stacks.values())
    return events
