"""Lays out the NICs and PTP clocks that libfake-phc.so shows to a process."""

import time

SECOND = 1_000_000_000
TAI = 37 * SECOND


def raw_now():
    return time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW)


class FakeHost:
    def __init__(self, root, build):
        self.root = root
        self.env = {"RIG_PHC_ROOT": str(root), "LD_PRELOAD": str(build / "lib/libfake-phc.so")}
        self.env |= {"NCCL_SKEW_PTP4L": "off", "NCCL_SKEW_CHRONY": "off"}

    def write(self, path, text=""):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        # In place and in one write, since the clock's reader has the file open.
        (self.root / path).touch()
        with (self.root / path).open("r+") as file:
            file.write(str(text))

    def clock(self, index, offset, drift_ppb=0, method="precise", state="running"):
        """A PHC that reads the raw clock plus `offset` and the drift."""
        self.write(f"sys/class/ptp/ptp{index}/clock_name", "fake")
        self.write(f"dev/ptp{index}", f"{offset} {drift_ppb} {method} {state}".ljust(80))

    def pci(self, link, *path):
        target = self.root.joinpath("sys/devices", *path)
        target.mkdir(parents=True, exist_ok=True)
        (self.root / link).parent.mkdir(parents=True, exist_ok=True)
        (self.root / link).symlink_to(target)

    def interface(self, name, index=-1, pci=(), lower=()):
        self.write(f"ethtool/{name}", index)
        self.write(f"sys/class/net/{name}/mtu", 1500)
        for other in lower:
            self.write(f"sys/class/net/{name}/lower_{other}")
        if pci:
            self.pci(f"sys/class/net/{name}/device", *pci)

    def reads(self):
        (self.root / "reads").touch()
        return sorted(map(int, (self.root / "reads").read_text().split()))

    def most_reads_in_a_second(self):
        times = self.reads()
        return max(sum(start <= other <= start + SECOND for other in times) for start in times)


def holds_truth(sample, offset, drift_ppb=0):
    """Whether the clock had the sample's value at some time in its bracket."""
    first, last = (offset + raw + raw * drift_ppb // SECOND for raw in (sample["before"], sample["after"]))
    return first <= sample["value"] <= last
