"""Starts multi-rank jobs on packaged, unmodified NCCL with no GPU. All traffic stays on loopback."""

from __future__ import annotations

import hashlib
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

SECOND = 1_000_000_000
HERE = Path(__file__).resolve().parent

# What the stand-in kernel can run, and nothing that leaves the machine.
NCCL_SETTINGS = {
    "NCCL_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_FAMILY": "AF_INET",
    "NCCL_IB_DISABLE": "1",
    "NCCL_RAS_ENABLE": "0",
    "NCCL_PROTO": "^LL128",
    "NCCL_PAT_ENABLE": "0",
    "NCCL_DEBUG": "WARN",
}


def raw_now() -> int:
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


@dataclass
class Job:
    """What to run, and the faults to inject. Ranks fill the hosts node0, node1... in order."""

    scenario: str = "train"
    steps: int = 10
    ranks: int = 2
    ranks_per_host: int = 1
    late_gpu_us: Mapping[int, int] = field(default_factory=dict)
    late_host_us: Mapping[int, int] = field(default_factory=dict)
    clock_offset_ns: Mapping[int, int] = field(default_factory=dict)  # by host
    link_delay_us: Mapping[tuple[int, int], int] = field(default_factory=dict)  # needs the loopback net plugin
    env: Mapping[str, str] = field(default_factory=dict)
    rank_env: Mapping[int, Mapping[str, str]] = field(default_factory=dict)


@dataclass
class Run:
    """A job's outcome, and the truth about its clocks."""

    job: Job
    epoch_s: int
    statuses: list[int] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)

    def timer(self, rank: int) -> tuple[int, float]:
        """A GPU timer's offset from the raw clock, and its drift in ppm. Tens of seconds and ppm are normal."""
        draw = random.Random(rank)
        return (self.epoch_s + draw.randint(-40, 40)) * SECOND, round(draw.uniform(-50, 50), 1)

    def timer_offset(self, rank: int, system_time: int) -> int:
        """The timer minus its host's system clock, when that clock reads `system_time`."""
        clock = self.epoch_s * SECOND + self.job.clock_offset_ns.get(rank // self.job.ranks_per_host, 0)
        offset, ppm = self.timer(rank)
        return offset + round((system_time - clock) * ppm * 1e-6) - clock

    @property
    def log(self) -> str:
        return "".join(self.outputs)


class Rig:
    def __init__(self, build: Path, nccl: Path | None = None) -> None:
        self.build = build.resolve()
        self.nccl = (nccl or Path((self.build / "rig/nccl-path").read_text())).absolute()
        self.layout = self._read_layout()

    def _read_layout(self) -> Path:
        script = HERE / "layout.py"
        library = self.nccl.resolve()
        key = hashlib.sha256(f"{library} {library.stat().st_mtime_ns}".encode() + script.read_bytes())
        path = self.build / "rig" / f"layout-{key.hexdigest()[:16]}"
        if not path.exists():
            command = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off", "-x", str(script), str(library)]
            layout = subprocess.run(command, check=True, capture_output=True, text=True)
            if "Comm 0" not in layout.stdout:
                raise RuntimeError(f"gdb found no NCCL structures in {library}: {layout.stderr}")
            path.write_text(layout.stdout)
        return path

    def _environment(self, run: Run, rank: int) -> dict[str, str]:
        job = run.job
        host = rank // job.ranks_per_host
        offset, ppm = run.timer(rank)
        env = {
            "PATH": os.environ["PATH"],
            **NCCL_SETTINGS,
            "RANK": str(rank),
            "LOCAL_RANK": str(rank % job.ranks_per_host),
            "WORLD_SIZE": str(job.ranks),
            "NCCL_HOSTID": f"node{host}",
            "RIG_LAYOUT": str(self.layout),
            "RIG_TIMER_EPOCH_S": str(offset // SECOND),
            "RIG_TIMER_DRIFT_PPM": str(ppm),
            "RIG_CLOCK_EPOCH_S": str(run.epoch_s),
            "RIG_CLOCK_OFFSET_NS": str(job.clock_offset_ns.get(host, 0)),
            "RIG_GPU_DELAY_US": str(job.late_gpu_us.get(rank, 0)),
            "RIG_HOST_DELAY_US": str(job.late_host_us.get(rank, 0)),
        }
        for (sender, receiver), delay in job.link_delay_us.items():
            if sender == rank:
                env |= {"RIG_NET_DELAY_TO": str(receiver), "RIG_NET_DELAY_US": str(delay)}
        env |= {**job.env, **job.rank_env.get(rank, {})}
        for name, ours in (
            ("LD_LIBRARY_PATH", f"{self.build / 'rig'}:{self.nccl.parent}"),
            ("LD_PRELOAD", str(self.build / "rig/librig-clock.so")),
        ):
            env[name] = ":".join(filter(None, [ours, env.get(name)]))
        return env

    def run(self, job: Job, cwd: Path, check: bool = True) -> Run:
        run = Run(job, epoch_s=(time.time_ns() - raw_now()) // SECOND)
        with tempfile.TemporaryDirectory() as scratch:
            logs = [Path(scratch, f"log{rank}") for rank in range(job.ranks)]
            processes = []
            try:
                for rank, log in enumerate(logs):
                    env = self._environment(run, rank) | {"RIG_RENDEZVOUS": f"{scratch}/id"}
                    command = [str(self.build / "rig/rig-job"), job.scenario, str(job.steps)]
                    with log.open("w") as output:
                        processes.append(subprocess.Popen(command, env=env, cwd=cwd, stdout=output, stderr=output))
                while any(p.poll() is None for p in processes) and not (check and any(p.poll() for p in processes)):
                    time.sleep(0.05)
            finally:
                for process in processes:
                    process.kill()
                run.statuses = [process.wait() for process in processes]
            run.outputs = [log.read_text(errors="replace") for log in logs]
        if check and any(run.statuses):
            raise RuntimeError(f"the job's ranks ended with {run.statuses}:\n{run.log[-4000:]}")
        return run
