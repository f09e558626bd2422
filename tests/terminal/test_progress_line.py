import signal
import subprocess
import time

import pytest
from pseudo_terminal import Terminal


@pytest.fixture
def program(build):
    return [build / "bin/show-progress"]


def test_a_long_task_is_shown_and_gives_way_to_output(program):
    with Terminal(program) as terminal:
        begun = time.monotonic()
        terminal.tell("task 200 done 50")
        terminal.wait_for(r"reading: 25%, \d+ s left")
        assert time.monotonic() - begun >= 1
        terminal.tell("out a")
        terminal.wait_for(r"a\nreading: 25%, \d+ s left")
        terminal.tell("err b done 1")
        terminal.wait_for(r"a\nb\nreading: 0%, \d+ min left")
        terminal.tell("done 300")
        terminal.wait_for("a\nb\nreading: 100%")
        terminal.tell("end")
        terminal.wait_for("a\nb\n")
        assert terminal.finish() == 0


def test_the_line_fits_the_terminal_and_goes_with_the_process(program):
    with Terminal(program, columns=13) as terminal:
        terminal.tell("task 2 done 1")
        terminal.wait_for("reading: 50%")
        assert terminal.finish() == 0
        assert terminal.screen() == ""


def test_ctrl_c_erases_the_line(program):
    with Terminal(program) as terminal:
        terminal.tell("task 0")
        terminal.wait_for(r"reading: \d+ s so far")
        terminal.press_ctrl_c()
        assert terminal.process.wait(60) == -signal.SIGINT
        terminal.finish()
        assert terminal.screen() in ("", "^C")


def test_nothing_is_shown_without_a_task_or_a_capable_terminal(program):
    with (
        Terminal(program) as idle,
        Terminal(program, term="dumb") as dumb,
        subprocess.Popen(program, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as piped,
    ):
        idle.tell("task 2 end")
        dumb.tell("task 2")
        piped.stdin.write(b"task 2\n")
        piped.stdin.flush()
        time.sleep(1.5)
        assert (idle.finish(), dumb.finish()) == (0, 0)
        assert (idle.written, dumb.written, piped.communicate()[1]) == (b"", b"", b"")
