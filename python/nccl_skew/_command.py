"""Runs the nccl-skew command, which does all the analysis."""

from __future__ import annotations

import functools
import os
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path


class Error(RuntimeError):
    """The command refused. The message is its own."""


@functools.cache
def _find() -> str:
    """The one that was installed with this package, else the one on the PATH."""
    site = Path(__file__).resolve().parents[1]
    prefixes = [site, *site.parents[2:3]]  # of `pip install --target`, and above lib/python3.N/site-packages
    command = shutil.which("nccl-skew", path=os.pathsep.join(str(prefix / "bin") for prefix in prefixes))
    command = command or shutil.which("nccl-skew")
    if command is None:
        raise Error("the nccl-skew command is neither beside this package nor on the PATH; reinstall nccl-skew")
    return command


def run(words: Sequence[str]) -> bytes:
    # In an MPI job, the command would take itself for one of the job's processes.
    env = os.environ | {"NCCL_SKEW_MPI": "off"}
    done = subprocess.run([_find(), *words], stdin=subprocess.DEVNULL, capture_output=True, env=env, check=False)
    if done.returncode != 0:
        said = done.stderr.decode(errors="replace").strip().removeprefix("nccl-skew: ")
        raise Error(said or f"nccl-skew ended with status {done.returncode}")
    return done.stdout
