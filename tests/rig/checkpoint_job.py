"""One rank of a job that starts a checkpoint at the same moment as the others, with no barrier."""

import json
import time

import nccl_skew
from python_job import RANK, Nccl

nccl = Nccl()
PERIOD = 3_000_000_000

# Ranks that ask on either side of a boundary get different ones, so this job's last step follows one.
nccl_skew.wait_until(nccl_skew.next_boundary(PERIOD))
nccl.all_reduce()
time.sleep(0.1 * RANK)  # they are ready at different times
ready = nccl_skew.now().latest
boundary = nccl_skew.next_boundary(PERIOD)
nccl_skew.wait_until(boundary)
started = {"true": time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), "earliest": nccl_skew.now().earliest}
with nccl_skew.phase("checkpoint"):
    print(json.dumps({"ready": ready, "boundary": boundary, **started}))
assert nccl.nccl.ncclCommDestroy(nccl.world) == 0
