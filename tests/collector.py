"""Runs `nccl-skew collect` for tests."""

import re
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

# Never through a proxy that the environment names.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def until(condition, describe=lambda: "", timeout_s=120):
    deadline = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline, f"nothing in {timeout_s} s\n{describe()}"
        time.sleep(0.02)
    return result


def fetch(url, token=None):
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    with HTTP.open(urllib.request.Request(url, headers=headers), timeout=60) as response:
        return response.read().decode()


class Collector:
    """Starts at once. Use it in a `with`, which kills it."""

    def __init__(self, tool, folder, *options, listen="127.0.0.1:0", metrics="127.0.0.1:0", launcher=(), token=None):
        self.token = token
        self._scratch = tempfile.TemporaryDirectory()
        self._log = Path(self._scratch.name, "log")
        words = [*launcher, tool.path, "collect", "--listen", listen, "--dir", folder, "--metrics", metrics]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*map(str, words), *map(str, options)], stdout=log, stderr=log)
        try:
            self.address, self.metrics_address = self.says(r"listening on ([^ ,]+).*http://(\S+)/metrics").groups()
        except BaseException:
            self.kill()
            raise

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.kill()
        self._scratch.cleanup()

    def kill(self):
        self.process.kill()
        self.process.wait()

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    def says(self, pattern):
        def found():
            assert self.process.poll() is None, self.log
            return re.search(pattern, self.log)

        return until(found, lambda: self.log)

    def metrics(self):
        return fetch(f"http://{self.metrics_address}/metrics", self.token)

    def metric(self, start):
        """The sum of the samples whose name and labels start so."""
        lines = self.metrics().splitlines()
        return sum(float(line.split()[-1]) for line in lines if line.startswith("nccl_skew_" + start))


def contents(folder):
    return {path.name: path.read_bytes() for path in Path(folder).rglob("*.skew")}
