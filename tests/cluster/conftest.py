import json
import subprocess

import pytest


class Cluster:
    """A folder that simulated jobs write into. Their hosts have two GPUs each."""

    def __init__(self, tool, build, folder):
        self.tool, self.build, self.folder = tool, build, folder
        self.history = folder / ".nccl-skew-history.sqlite"
        self.count = 0

    def run(self, hosts, slow_rank=-1, user="ana", by=0.2):
        self.count += 1
        folder = self.folder / f"job{self.count}"
        folder.mkdir(parents=True)
        words = [folder, self.count, user, slow_rank, by, *hosts]
        subprocess.run([self.build / "bin/simulate-cluster-job", *map(str, words)], check=True)
        return folder

    def ask(self, command, *words):
        return json.loads(self.tool(command, self.folder, *words, "--format", "json").stdout)

    def host(self, number, *words):
        return self.ask("health", "--hosts", f"node{number}", *words)["hosts"][0]

    def with_bad_gpu(self):
        """GPU-3, on node1, is slow in the last three of its four jobs."""
        self.run([0, 1, 2, 3])
        self.run([0, 1, 2, 3], 3)
        self.run([1, 4, 5, 6], 1, "bo", by=0.3)
        self.run([7, 8, 1, 9], 5, "cy")
        return self


@pytest.fixture
def cluster(tool, build, tmp_path):
    return Cluster(tool, build, tmp_path / "traces")
