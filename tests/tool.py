"""Runs the nccl-skew command for tests."""

import json
import subprocess


class Tool:
    def __init__(self, path):
        self.path = path

    def __call__(self, *words, status=0, **options):
        done = subprocess.run([self.path, *map(str, words)], capture_output=True, text=True, timeout=300, **options)
        assert done.returncode == status, done.stderr
        return done

    def report(self, *words):
        return json.loads(self("report", *words, "--format", "json").stdout)

    def dump(self, path, kind):
        return [record for record in map(json.loads, self("dump", path).stdout.splitlines()) if record["kind"] == kind]


def findings(report, cause):
    return [finding for finding in report["findings"] if finding["cause"] == cause]


def warned(report, words):
    return any(words in warning for warning in report["warnings"])
