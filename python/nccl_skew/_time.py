"""The cluster's time as an interval, read as include/nccl_skew/now.h does. Times are nanoseconds of UTC since 1970."""

from __future__ import annotations

import contextlib
import mmap
import os
import struct
import time
from typing import NamedTuple

SECOND = 1_000_000_000
_PAGE, _SEQUENCE = struct.Struct("8q"), struct.Struct("q")


class NoBound(RuntimeError):
    """`nccl-skew watch` does not run on this host, or cannot vouch for its time."""


class Interval(NamedTuple):
    earliest: int
    latest: int

    def before(self, other: Interval) -> bool:
        return self.latest < other.earliest

    def after(self, other: Interval) -> bool:
        return self.earliest > other.latest

    def concurrent(self, other: Interval) -> bool:
        """Neither was surely first."""
        return not (self.before(other) or self.after(other))


class _File:
    page: mmap.mmap | None = None
    next_attempt = 0.0

    @classmethod
    def find(cls) -> mmap.mmap | None:
        if time.monotonic() >= cls.next_attempt:
            path = os.environ.get("NCCL_SKEW_TIME_FILE") or "/run/nccl-skew/time"
            with contextlib.suppress(OSError, ValueError), open(path, "rb") as file:
                cls.page = mmap.mmap(file.fileno(), _PAGE.size, access=mmap.ACCESS_READ)
            cls.next_attempt = time.monotonic() + 1
        return cls.page


def now() -> Interval | None:
    """None if there is no bound."""
    page = _File.page or _File.find()
    if page is None:
        return None
    for _ in range(10_000):
        (before,) = _SEQUENCE.unpack_from(page)
        _, version, raw, then, error, rate, growth, life = _PAGE.unpack_from(page)
        if before & 1 or _SEQUENCE.unpack_from(page) != (before,):
            continue
        passed = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW) - raw
        if version != 1 or not 0 <= passed < life:
            return None
        middle, half = then + passed + passed * rate // SECOND, error + passed * growth // SECOND + 2
        return Interval(middle - half, middle + half)
    return None


def _bounded() -> Interval:
    interval = now()
    if interval is None:
        raise NoBound(NoBound.__doc__)
    return interval


def next_boundary(period: int) -> int:
    """The first multiple of `period` nanoseconds that has surely not come. Raises NoBound."""
    if not isinstance(period, int) or period < 1000:
        raise ValueError(f"the period is {period!r}, and must be whole nanoseconds, at least 1000")
    return (_bounded().latest // period + 1) * period


def wait_until(when: int) -> None:
    """Returns once that time has surely passed. Raises NoBound."""
    while (left := when - _bounded().earliest) > 0:
        # A sleep may overrun, so the last 200 microseconds are spun through.
        if left > 200_000:
            time.sleep(min(left - 200_000, SECOND // 10) / SECOND)
