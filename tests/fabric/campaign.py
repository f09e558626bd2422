"""Plants seeded faults on the fabric, and scores the reports. It needs root, and ten seconds for each."""

import argparse
import collections
import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.extend(str(Path(__file__).parents[1] / folder) for folder in (".", "rig"))
from fabric import LEAVES, SPINES, Fabric
from plant import FAULTS, SMALL_MESSAGES, Fault, Training, named_ports
from rig import Rig
from tool import Tool, findings


def record(rig, folder, kind, seed):
    """A third begin with the job. In a third, one switch's clock is wrong."""
    draw = random.Random(seed)
    fault = Fault(kind, draw.choice(LEAVES), draw.choice(SPINES), draw.uniform(0.6, 1.4))
    errors = {draw.choice(LEAVES + SPINES): draw.choice([-3600, -5, 37])} if draw.random() < 1 / 3 else {}
    calm_s = draw.choice([0, 1.5, 2.5])
    with Fabric(f"skew{os.getpid()}") as fabric:
        training = Training(
            fabric, rig, folder, SMALL_MESSAGES if kind.startswith("jitter") or kind == "quiet-small" else {}
        )
        with training.running(form=draw.choice(["json", "event"]), clock_errors_s=errors):
            time.sleep(calm_s)
            if not kind.startswith("quiet"):
                training.plant(fault)
            time.sleep(6.5 - calm_s)
    truth = [] if kind.startswith("quiet") else [fault.truth]
    (folder / "truth.json").write_text(json.dumps({"from": training.began, "ports": truth}))


def score(tool, folder):
    truth = json.loads((folder / "truth.json").read_text())
    report = tool.report(folder / "traces", "--telemetry", folder / "gnmic.json", "--from", truth["from"])
    named = [list(port) for port in named_ports(report)]
    if not truth["ports"]:
        return "wrong" if findings(report, "network_jitter") else "right", named
    return "right" if named == truth["ports"] else "wrong" if named else "no port", named


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--kinds", default=",".join(FAULTS))
    parser.add_argument("--each", type=int, default=15)
    parser.add_argument("--seed", type=int, default=5000)
    parser.add_argument("--keep", type=Path, help="a folder for the cases; those that are there are only scored")
    arguments = parser.parse_args()
    rig, tool = Rig(arguments.build), Tool(arguments.build / "bin/nccl-skew")
    tally = collections.defaultdict(collections.Counter)
    with tempfile.TemporaryDirectory() as scratch:
        for number, kind in enumerate(arguments.kinds.split(",") * arguments.each):
            seed = arguments.seed + number
            folder = (arguments.keep or Path(scratch)).resolve() / f"{seed}-{kind}"
            if not folder.exists():
                folder.mkdir(parents=True)
                record(rig, folder, kind, seed)
            outcome, named = score(tool, folder)
            tally[kind][outcome] += 1
            if outcome != "right":
                print(folder.name, outcome, named, flush=True)
    for kind, outcomes in tally.items():
        print(kind, dict(outcomes))


if __name__ == "__main__":
    main()
