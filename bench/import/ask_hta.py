"""Run by a Python that has HolisticTraceAnalysis. Prints its stragglers in a folder, and the time without start-up."""

import json
import sys
import time
from importlib.metadata import version

from hta.trace_analysis import TraceAnalysis  # type: ignore[import-not-found]

began = time.perf_counter()
stragglers = TraceAnalysis(trace_dir=sys.argv[1]).get_potential_stragglers(num_candidates=1)
seconds = time.perf_counter() - began
versions = ", ".join(f"{name} {version(name)}" for name in ("HolisticTraceAnalysis", "pandas"))
print(json.dumps({"stragglers": [int(rank) for rank in stragglers], "seconds": seconds, "versions": versions}))
