"""Measures how much of a fault's cost isolation and rebinding win back, each within one job. It needs root."""

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in (".", "rig"))
from fabric import TRAFFIC_CLASS, Fabric
from plant import Fault, Training, collecting, now_ms, variables
from rig import Rig
from tool import Tool


def stretch():
    """TCP's BBR all but stops each flow once in ten seconds, so every stretch has as many of those stops."""
    time.sleep(1)
    begin = now_ms()
    time.sleep(20)
    return begin, now_ms()


def isolation(training, tool):
    """The job is marked throughout, and the switches begin to honour that."""
    training.env = variables(tool, "--traffic-class", TRAFFIC_CLASS)
    training.fabric.honour_marks(False)
    with training.running():
        healthy = stretch()
        training.plant(Fault("neighbour"))
        harmed = stretch()
        training.fabric.honour_marks(True)
        return healthy, harmed, stretch()


def rebinding(training, tool):
    """The collector gets the telemetry only once the fault has been measured."""
    late = training.folder / "late.json"
    with collecting(training, tool, late) as collector, training.running():
        healthy = stretch()
        training.plant(Fault("collision"))
        harmed = stretch()
        late.symlink_to(training.telemetry)
        collector.says("REBIND .* stays")
        print(f"  {collector.log.count('is moved')} moves in {(now_ms() - harmed[1]) / 1000:.1f} s")
        return healthy, harmed, stretch()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    rig, tool = Rig(arguments.build), Tool(arguments.build / "bin/nccl-skew")
    for remedy in [isolation, rebinding] * arguments.runs:
        with tempfile.TemporaryDirectory() as folder, Fabric(f"skew{os.getpid()}") as fabric:
            os.environ["HOME"] = folder
            training = Training(fabric, rig, Path(folder))
            counts = [
                (end - begin, tool.report(training.traces, "--from", begin, "--to", end)["job"]["collectives"])
                for begin, end in remedy(training, tool)
            ]
        healthy, harmed, mended = (3 * length / collectives for length, collectives in counts)
        steps = f"{healthy:.0f} ms healthy, {harmed:.0f} with the fault, {mended:.0f} mended"
        print(
            f"{remedy.__name__}: a step takes {steps}: {(harmed - mended) / (harmed - healthy):.0%} won back",
            flush=True,
        )


if __name__ == "__main__":
    main()
