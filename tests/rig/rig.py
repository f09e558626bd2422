"""Starts multi-rank jobs on packaged, unmodified NCCL with no GPU. All traffic stays on loopback."""

from __future__ import annotations

import hashlib
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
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
    link_dead_after: Mapping[tuple[int, int], int] = field(default_factory=dict)  # messages; needs it too
    # The more particular wins, and None unsets.
    env: Mapping[str, str | None] = field(default_factory=dict)
    host_env: Mapping[int, Mapping[str, str | None]] = field(default_factory=dict)
    rank_env: Mapping[int, Mapping[str, str | None]] = field(default_factory=dict)
    launcher: Sequence[str] = ()  # words before each rank's command
    program: Path | None = None  # in place of rig-job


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


class Running:
    """A job that has been started, to be watched, waited for or killed."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.processes: list[subprocess.Popen[bytes]] = []
        self._scratch = tempfile.TemporaryDirectory()

    def __enter__(self) -> Running:
        return self

    def __exit__(self, *exception: object) -> None:
        self.end()

    def _log(self, rank: int) -> Path:
        return Path(self._scratch.name, f"log{rank}")

    def launch(self, command: Sequence[str], env: Mapping[str, str], cwd: Path) -> None:
        env = {**env, "RIG_RENDEZVOUS": f"{self._scratch.name}/id"}
        with self._log(len(self.processes)).open("w") as output:
            self.processes.append(subprocess.Popen(command, env=env, cwd=cwd, stdout=output, stderr=output))

    def output(self, rank: int) -> str:
        return self.run.outputs[rank] if self.run.outputs else self._log(rank).read_text(errors="replace")

    def until(self, condition: Callable[[], object], timeout_s: float = 200) -> None:
        deadline = time.monotonic() + timeout_s
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"the job did not get there in {timeout_s} s:\n{self.end().log[-4000:]}")
            time.sleep(0.05)

    def until_all_say(self, words: str) -> None:
        """The scenarios that hang say "hanging" once their last call is made."""

        def said(rank: int) -> bool:
            ended = self.processes[rank].poll() is not None
            if words in self.output(rank):
                return True
            if ended:
                raise RuntimeError(f"rank {rank} ended without saying {words!r}:\n{self.end().log[-4000:]}")
            return False

        self.until(lambda: all([said(rank) for rank in range(len(self.processes))]))

    def wait(self, check: bool = True) -> Run:
        def over() -> bool:
            statuses = [process.poll() for process in self.processes]
            return None not in statuses or (check and any(statuses))

        self.until(over, timeout_s=300)
        run = self.end()
        if check and any(run.statuses):
            raise RuntimeError(f"the job's ranks ended with {run.statuses}:\n{run.log[-4000:]}")
        return run

    def end(self) -> Run:
        """Sends SIGKILL to every rank that is left."""
        if not self.run.statuses:
            for process in self.processes:
                process.kill()
            self.run.statuses = [process.wait() for process in self.processes]
            self.run.outputs = [self.output(rank) for rank in range(len(self.processes))]
            self._scratch.cleanup()
        return self.run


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

    def environment(self, run: Run, rank: int) -> dict[str, str]:
        job = run.job
        host = rank // job.ranks_per_host
        offset, ppm = run.timer(rank)
        env = {
            "PATH": os.environ["PATH"],
            "HOME": os.environ.get("HOME", "/"),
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
        for (sender, receiver), messages in job.link_dead_after.items():
            if sender == rank:
                env |= {"RIG_NET_DELAY_TO": str(receiver), "RIG_NET_DEAD_AFTER": str(messages)}
        chosen = {**env, **job.env, **job.host_env.get(host, {}), **job.rank_env.get(rank, {})}
        env = {name: value for name, value in chosen.items() if value is not None}
        for name, ours in (
            ("LD_LIBRARY_PATH", f"{self.build / 'rig'}:{self.nccl.parent}"),
            ("LD_PRELOAD", str(self.build / "rig/librig-clock.so")),
        ):
            env[name] = ":".join(filter(None, [ours, env.get(name)]))
        return env

    def start(self, job: Job, cwd: Path) -> Running:
        """Returns at once. Use the result in a `with`, which kills what is left."""
        running = Running(Run(job, epoch_s=(time.time_ns() - raw_now()) // SECOND))
        command = [*job.launcher, str(job.program or self.build / "rig/rig-job"), job.scenario, str(job.steps)]
        try:
            for rank in range(job.ranks):
                running.launch(command, self.environment(running.run, rank), cwd)
        except BaseException:
            running.end()
            raise
        return running

    def run(self, job: Job, cwd: Path, check: bool = True) -> Run:
        with self.start(job, cwd) as running:
            return running.wait(check)
