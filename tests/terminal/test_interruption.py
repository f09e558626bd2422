import re
import signal
import subprocess
import time

import pytest
from pseudo_terminal import Terminal

COMMANDS = {
    "report": ["report", "--format", "json"],
    "page": ["report", "--format", "html"],
    "export": ["export", "--format", "csv"],
}


@pytest.fixture(scope="module")
def job(build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    subprocess.run([build / "bin/simulate-job", folder, "wide"], check=True)
    return folder


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("old", [{}, {"out": "the last run's"}], ids=["new", "replacing"])
def test_a_signal_leaves_the_folder_as_it_was(tool, job, tmp_path, command, number, old):
    for name, text in old.items():
        (tmp_path / name).write_text(text)
    words = [tool.path, *COMMANDS[command], job, "-o", tmp_path / "out"]
    with subprocess.Popen(words, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        # An export writes as it goes, so it is caught with part of its output on disk.
        while not any(command != "export" or path.stat().st_size > 0 for path in tmp_path.glob("out.*")):
            assert process.poll() is None
            time.sleep(0.001)
        process.send_signal(number)
        assert process.wait(60) == -number
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == old


def test_a_slow_report_shows_progress_until_ctrl_c(tool, job, tmp_path):
    with Terminal([tool.path, "report", job, "-o", tmp_path / "out"]) as terminal:
        # It is let run for a moment at a time, so that it is slow on any machine.
        while not re.fullmatch(r"[a-z ]+: \d+%, \d+ \w+ left", terminal.screen()):
            terminal.process.send_signal(signal.SIGCONT)
            time.sleep(0.003)
            terminal.process.send_signal(signal.SIGSTOP)
            assert terminal.read(0.2), terminal.written
        terminal.process.send_signal(signal.SIGCONT)
        terminal.press_ctrl_c()
        assert terminal.finish() == -signal.SIGINT
        assert terminal.screen() in ("", "^C")
    assert list(tmp_path.iterdir()) == []
