"""The HTML report of a 4,096-rank simulated job, and how an export's memory goes with the length of a run."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[2] / "build/deps/viewers"))
from playwright.sync_api import sync_playwright  # type: ignore[import-not-found, unused-ignore]

MAX_PAGE_BYTES = 5_000_000


def run(*command: object) -> tuple[float, float]:
    """CPU seconds and peak MiB."""
    process = subprocess.Popen([str(word) for word in command])
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{command[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def time_page(path: Path) -> None:
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline).new_page()
        errors: list[object] = []
        page.on("pageerror", lambda error: errors.append(error))
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})

        def busy() -> float:
            metrics = session.send("Performance.getMetrics")["metrics"]
            return 1000 * next(float(metric["value"]) for metric in metrics if metric["name"] == "TaskDuration")

        page.goto(path.as_uri(), timeout=0)
        opened = busy()
        page.evaluate("document.querySelectorAll('.switch button')[1].click()")
        print(f"  Chromium's main thread: {opened:.0f} ms of CPU to open, {busy() - opened:.0f} ms to switch clocks")
        if errors:
            raise SystemExit(f"the page failed: {errors}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build/release"))
    parser.add_argument("--steps", type=int, default=60, help="of the large job")
    parser.add_argument("--page", type=Path, default=Path("build/large.html"), help="where to leave its page")
    arguments = parser.parse_args()
    tool, simulate = arguments.build / "bin/nccl-skew", arguments.build / "bin/simulate-view-job"
    with tempfile.TemporaryDirectory() as scratch:
        job = Path(scratch, "large")
        run(simulate, job, 4096, arguments.steps)
        run(tool, "report", job, "--format", "html", "-o", arguments.page)
        size = arguments.page.stat().st_size
        print(f"4,096 ranks, {arguments.steps} steps: the page has {size / 1e6:.2f} MB")
        time_page(arguments.page.resolve())

        for steps in (750, 3000):
            job, output = Path(scratch, str(steps)), Path(scratch, "export")
            run(simulate, job, 16, steps)
            cpu, memory = run(tool, "report", job, "-o", output)
            print(f"16 ranks, {steps} steps: the text report takes {cpu:.1f} s of CPU and {memory:.0f} MiB")
            for name in ("csv", "nvtxt", "perfetto"):
                own, memory = run(tool, "export", job, "--format", name, "-o", output)
                print(
                    f"  {name:9} {own / cpu:.1f} times that CPU, {memory:.0f} MiB, {output.stat().st_size / 1e6:.0f} MB"
                )
    return 0 if size < MAX_PAGE_BYTES else 1


if __name__ == "__main__":
    raise SystemExit(main())
