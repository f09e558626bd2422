"""The plugin inside a process that has its own C++ libraries."""

import re
import subprocess
from pathlib import Path

import pytest


@pytest.mark.parametrize("name", ["libnccl-profiler-skew.so", "libnccl-net-skew.so"])
def test_the_plugin_shares_nothing_with_its_host_but_the_c_library(build, tool, tmp_path, name):
    host = build / "bin/plugin-host"
    offered = subprocess.check_output(["nm", "-DC", "--defined-only", host], text=True)
    assert all(symbol in offered for symbol in ("spdlog::", "fmt::", "__cxa_throw", "operator new"))

    env = {"NCCL_SKEW_DIR": str(tmp_path / "traces"), "LD_BIND_NOW": "1", "LD_DEBUG": "bindings"}
    done = subprocess.run([host, build / "lib" / name], env=env, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == [
        "host: before",
        "host: 0 allocations in callbacks, some elsewhere",
        "host: after",
    ]
    bindings = re.findall(r"binding file (\S+) \[0\] to (\S+) \[0\]: normal symbol `(\w+)'", done.stderr)
    taken = {(Path(source).name, symbol) for user, source, symbol in bindings if Path(user).name == name}
    assert ("libc.so.6", "clock_gettime") in taken
    from_host = {symbol for source, symbol in taken if not re.match(rf"lib[cm]\.so|ld-linux|{name}", source)}
    assert from_host <= {"malloc", "calloc", "realloc", "stderr", "stdout", "environ", "__environ"} | {
        "__libc_single_threaded"  # the C library's variables live in the executable that names them
    }
    finished = [op for op in tool.dump(tmp_path / "traces", "operation") if op["flags"] == 0]
    assert [len(op["channels"]) for op in finished] == [4] * 200
