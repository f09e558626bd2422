"""Runs the nccl-skew command for tests."""

import json
import os
import subprocess

import pytest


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


def lacking(reason):
    """Skips a test that this machine cannot run. In CI, where every test of safety must run, it fails."""
    (pytest.fail if os.environ.get("NCCL_SKEW_TEST_STRICT") else pytest.skip)(reason)
