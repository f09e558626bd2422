"""The time and the peak memory of a command with all its children."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float
    peak_mib: float
    output: str


def family_of(pid: int) -> Iterator[int]:
    yield pid
    with contextlib.suppress(OSError):  # it has just ended
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                yield from family_of(int(child))


def kib(pid: int, file: str, name: str) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def memory_kib(root: int) -> int:
    """Pages that forked processes share count once. One process's own peak is known even between samples."""
    family = list(family_of(root))
    return max(sum(kib(pid, "smaps_rollup", "Pss") for pid in family), *(kib(pid, "status", "VmHWM") for pid in family))


def measure(command: list[str]) -> Cost:
    samples = [0]
    over = threading.Event()

    def watch(pid: int) -> None:
        pause = 0.0
        while not over.wait(pause):
            began = time.thread_time()
            samples.append(memory_kib(pid))
            pause = max(0.005, 50 * (time.thread_time() - began))  # so that it takes at most 2% of a core

    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, stderr=errors)
        watcher = threading.Thread(target=watch, args=(process.pid,), daemon=True)
        watcher.start()
        _, process.returncode, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        over.set()
        watcher.join()
        output.seek(0)
        errors.seek(0)
        if process.returncode != 0:
            raise SystemExit(f"{' '.join(command)} failed:\n{errors.read()[-3000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, max(samples) / 1024, output.read())
