"""A training-like job on the rig, with one late rank and one wrong clock."""

import argparse
import shutil
import subprocess
from pathlib import Path

from rig import Job, Rig

LATE_RANK, LATE_MS = 3, 40
WRONG_HOST, WRONG_MS = 2, 80


def demo_job(traces: Path, plugins: Path, wrong_clock: bool = True, tree: bool = False) -> Job:
    return Job(
        steps=40,
        ranks=8,
        ranks_per_host=2,
        late_host_us={LATE_RANK: LATE_MS * 1000},
        clock_offset_ns={WRONG_HOST: WRONG_MS * 1_000_000} if wrong_clock else {},
        env={
            "NCCL_PROFILER_PLUGIN": "skew",
            "LD_LIBRARY_PATH": str(plugins),
            "NCCL_SKEW_DIR": str(traces),
            "NCCL_ALGO": "allreduce:Tree" if tree else "Ring",
        },
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/demo", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--no-clock-fault", action="store_true", help="leave every clock right")
    parser.add_argument("--tree", action="store_true", help="use Tree all-reduces, whose stop stamps come early")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    traces = build / "demo-traces"
    shutil.rmtree(traces, ignore_errors=True)

    print("Running 8 ranks on 4 simulated hosts, on real NCCL with a CPU stand-in for the GPU. Injected:")
    print(f"  - rank {LATE_RANK}, on node{LATE_RANK // 2}, launches {LATE_MS} ms late in every step")
    if not arguments.no_clock_fault:
        print(f"  - node{WRONG_HOST}'s clock is {WRONG_MS} ms ahead")
    print("  - as on real GPUs, every timer is tens of seconds off and drifts by tens of ppm", flush=True)
    Rig(build).run(demo_job(traces, build / "lib", not arguments.no_clock_fault, arguments.tree), cwd=build)

    report = [str(arguments.build / "report-only/nccl-skew"), "report", str(arguments.build / traces.name)]
    page = arguments.build.with_name("release") / "demo.html"
    page.parent.mkdir(exist_ok=True)
    for command in (report, [*report, "--format", "html", "-o", str(page)]):
        print(f"\n$ {' '.join(command)}", flush=True)
        if status := subprocess.run(command, check=False).returncode:
            return status
    print(f"Open {page.resolve().as_uri()} in a browser.")
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
