"""One rank of a Python job on the rig, in which a host cause can be planted for real: python_job.py CAUSE STEPS.

The rank RIG_CULPRIT gets the cause. With RIG_TORCH, the job is PyTorch's, and is marked by nccl_skew.torch.attach().
"""

import ctypes
import gc
import mmap
import os
import subprocess
import sys
import time
from pathlib import Path

import nccl_skew

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
CULPRIT = int(os.environ["RIG_CULPRIT"]) == RANK
STALL = int(os.environ.get("RIG_STALL_MS", 40)) / 1000
EVERY = int(os.environ.get("RIG_EVERY", 1))
FIRST_STEP = 1200


class Nccl:
    class Id(ctypes.Structure):
        _fields_ = [("bytes", ctypes.c_ubyte * 128)]

    def __init__(self):
        self.nccl = ctypes.CDLL("libnccl.so.2", os.RTLD_GLOBAL)
        self.cuda = ctypes.CDLL("libcudart.so.13", os.RTLD_GLOBAL)
        self.world, self.stream, self.buffer = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        assert self.cuda.cudaSetDevice(int(os.environ["LOCAL_RANK"])) == 0
        assert self.cuda.cudaStreamCreateWithFlags(ctypes.byref(self.stream), 1) == 0
        assert self.cuda.cudaMalloc(ctypes.byref(self.buffer), ctypes.c_size_t(1 << 16)) == 0
        shared, path = self.Id(), Path(os.environ["RIG_RENDEZVOUS"])
        if RANK == 0:
            assert self.nccl.ncclGetUniqueId(ctypes.byref(shared)) == 0
            path.with_suffix(".new").write_bytes(shared)
            path.with_suffix(".new").rename(path)
        while not path.exists():
            time.sleep(0.01)
        shared = self.Id.from_buffer_copy(path.read_bytes())
        assert self.nccl.ncclCommInitRank(ctypes.byref(self.world), SIZE, shared, RANK) == 0
        self.all_reduce()

    def all_reduce(self):
        floats, total = 7, 0
        count = ctypes.c_size_t(8192)
        assert self.nccl.ncclAllReduce(self.buffer, self.buffer, count, floats, total, self.world, self.stream) == 0
        assert self.cuda.cudaStreamSynchronize(self.stream) == 0


def spin(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        pass


def for_about(seconds, action):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        action()


def start_rival(seconds):
    """A process that is busy for so long after each byte that it is sent. It ends with this one."""
    loop = f"while os.read(0, 99):\n until = time.monotonic() + {seconds}\n while time.monotonic() < until: pass"
    return subprocess.Popen([sys.executable, "-Sc", "import os, time\n" + loop], stdin=subprocess.PIPE, bufsize=0)


class Cause:
    """Every rank does `work` in each step. The culprit also does `stall`."""

    def work(self):
        time.sleep(0.004)

    def stall(self):
        pass


class OwnCode(Cause):
    def stall(self):
        with nccl_skew.phase("tokenize"):
            time.sleep(STALL / 2)
            spin(STALL / 8)
            time.sleep(STALL * 3 / 8)


class Contention(Cause):
    """Other processes want its core, and it has the lower priority."""

    def __init__(self):
        self.rivals = []
        if CULPRIT:
            core = {max(os.sched_getaffinity(0))}
            for _ in range(2):
                self.rivals.append(start_rival(STALL))
                os.sched_setaffinity(self.rivals[-1].pid, core)
            os.sched_setaffinity(0, core)
            os.setpriority(os.PRIO_PROCESS, os.getpid(), 19)

    def work(self):
        spin(0.002)

    def stall(self):
        for rival in self.rivals:
            rival.stdin.write(b"!")


class Throttled(Cause):
    """It was started in a cgroup with a quota, which another process there uses up."""

    def __init__(self):
        if CULPRIT:
            self.rival = start_rival(2 * STALL)

    def work(self):
        spin(0.002)

    def stall(self):
        self.rival.stdin.write(b"!")


class Io(Cause):
    def __init__(self):
        self.file = os.open(f"data{RANK}", os.O_RDWR | os.O_CREAT | os.O_DIRECT | os.O_SYNC)
        self.block = mmap.mmap(-1, 1 << 20)

    def stall(self):
        for_about(STALL, lambda: os.pwrite(self.file, self.block, 0))


class Collection(Cause):
    def __init__(self):
        self.heap = [[] for _ in range(200_000 if CULPRIT else 0)]
        if "RIG_TORCH" not in os.environ:
            phase = nccl_skew.phase("gc")
            gc.callbacks.append(
                lambda when, _: phase.__enter__() if when == "start" else phase.__exit__(None, None, None)
            )

    def stall(self):
        for_about(STALL, gc.collect)


class Loader(Cause):
    def fetch(self, step):
        time.sleep(0.01 + (STALL if CULPRIT and step % EVERY == 0 else 0))


CAUSES = {
    "none": Cause,
    "own_code": OwnCode,
    "cpu_contention": Contention,
    "cpu_throttled": Throttled,
    "io": Io,
    "gc": Collection,
    "data_loader": Loader,
}


def plain_job(nccl, cause, steps):
    for step in range(steps):
        nccl_skew.step(FIRST_STEP + step)
        with nccl_skew.phase("data_loader"):
            cause.fetch(step) if isinstance(cause, Loader) else time.sleep(0.01)
        with nccl_skew.phase("backward"):
            if CULPRIT and step % EVERY == 0:
                cause.stall()
            cause.work()
            nccl.all_reduce()


def torch_job(nccl, cause, steps):
    import torch
    from nccl_skew.torch import attach

    class Batches(torch.utils.data.Dataset):
        def __len__(self):
            return steps

        def __getitem__(self, step):
            if isinstance(cause, Loader):
                cause.fetch(step)
            return torch.ones(8)

    def reduce(_gradient):
        if CULPRIT and step % EVERY == 0:
            cause.stall()
        cause.work()
        nccl.all_reduce()

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.ReLU(), torch.nn.Linear(8, 1))
    model[0].weight.register_hook(reduce)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    attach(step=FIRST_STEP)
    for step, batch in enumerate(torch.utils.data.DataLoader(Batches(), num_workers=1)):  # noqa: B007
        model(batch).sum().backward()
        optimizer.step()


def main():
    if CULPRIT and "RIG_CGROUP" in os.environ:
        Path(os.environ["RIG_CGROUP"], "cgroup.procs").write_text(str(os.getpid()))
    nccl = Nccl()
    cause = CAUSES[sys.argv[1]]()
    (torch_job if "RIG_TORCH" in os.environ else plain_job)(nccl, cause, int(sys.argv[2]))
    assert nccl.nccl.ncclCommDestroy(nccl.world) == 0


if __name__ == "__main__":
    main()
