"""Who made whom wait in NCCL collectives: reports as Python values, and marks for your own steps and phases."""

from ._command import Error
from ._marks import phase, step
from ._report import Finding, Report, report

__all__ = ["Error", "Finding", "Report", "phase", "report", "step"]
