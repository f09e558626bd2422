"""Who made whom wait in NCCL collectives: reports as Python values, and marks for your own steps and phases."""

from ._command import Error
from ._marks import phase, step
from ._report import Finding, Report, report
from ._time import Interval, NoBound, next_boundary, now, wait_until

__all__ = [
    "Error",
    "Finding",
    "Interval",
    "NoBound",
    "Report",
    "next_boundary",
    "now",
    "phase",
    "report",
    "step",
    "wait_until",
]
