"""Steps and phases, passed to the plugin as include/nccl_skew/marks.h does."""

from __future__ import annotations

import contextlib
import ctypes
import operator
import os
import time
from collections.abc import Callable
from types import TracebackType

PROBE, STEP, BEGIN, END = range(4)
_Mark = Callable[[int, bytes | None, int], int]


def _find(library: str) -> _Mark | None:
    try:
        # PyDLL keeps the interpreter's lock. To get that back from another thread can take milliseconds.
        mark = ctypes.PyDLL(library, os.RTLD_NOLOAD | os.RTLD_LAZY).ncclSkewMark_v1
    except (OSError, AttributeError):
        return None
    mark.argtypes = (ctypes.c_int, ctypes.c_char_p, ctypes.c_int64)
    return mark if mark(PROBE, None, 0) else None


class Marks:
    def __init__(self) -> None:
        self.plugin: _Mark | None = None
        self.step = -1
        self.counted_by_user = False
        self._attempts = 0
        self._next_attempt = 0.0

    def send(self, kind: int, name: bytes | None = None, number: int = 0) -> None:
        if self.plugin is not None:
            self.plugin(kind, name, number)
        elif time.monotonic() >= self._next_attempt:
            self._seek(kind, name)

    def _seek(self, kind: int, name: bytes | None) -> None:
        """NCCL loads the plugin with its first communicator. So it is sought on the first calls, then once a second."""
        self._attempts += 1
        if self._attempts >= 64:
            self._next_attempt = time.monotonic() + 1
        self.plugin = _find("libnccl-profiler-skew.so") or _find("libnccl-net-skew.so")
        if self.plugin is None:
            return
        self.plugin(STEP, None, self.step)
        if kind != STEP:
            self.plugin(kind, name, 0)

    def begin_step(self, number: int) -> None:
        self.step = number
        self.send(STEP, None, number)


marks = Marks()


def step(number: int | None = None) -> None:
    """Marks the start of a step. Without a number it is the next one, from 0."""
    if number is None:
        number = marks.step + 1 if marks.counted_by_user else max(marks.step, 0)
    marks.counted_by_user = True
    marks.begin_step(operator.index(number))


class phase(contextlib.ContextDecorator):
    """Names what happens in a `with` block or a decorated function. Phases nest, and are the whole process's."""

    def __init__(self, name: str) -> None:
        self._name = name.encode(errors="replace")

    def __enter__(self) -> None:
        marks.send(BEGIN, self._name)

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        marks.send(END, self._name)
