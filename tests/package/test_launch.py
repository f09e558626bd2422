"""How `run` and `env` find the plugin, and what `run` makes of torchrun's options."""

import os
import shutil

import pytest
from tool import Tool


def test_the_command_finds_the_plugin_where_pip_puts_it(build, tmp_path):
    (tmp_path / "bin").mkdir()
    tool = Tool(shutil.copy(build / "bin/nccl-skew", tmp_path / "bin"))
    assert "reinstall nccl-skew" in tool("env", status=1).stderr
    (tmp_path / "libexec/nccl-skew").mkdir(parents=True)
    shutil.copy(build / "lib/libnccl-profiler-skew.so", tmp_path / "libexec/nccl-skew")
    assert f"export LD_LIBRARY_PATH={tmp_path}/libexec/nccl-skew" in tool("env").stdout


@pytest.mark.parametrize(
    ("command", "given", "seen"),
    [
        ("torchrun --nproc-per-node 8 train.py", {}, "0"),
        ("./torchrun --standalone --nnodes 1 train.py --nn-layers 3", {}, "0"),
        ("torchrun --nnodes=1:1 train.py", {"PET_NNODES": "1"}, "0"),
        ("python3 -m torch.distributed.run train.py", {}, "0"),
        ("torchrun train.py", {"NCCL_ALLGATHERV_ENABLE": "1"}, "1"),
        ("torchrun --nnodes 2 train.py", {}, "unset"),
        ("torchrun --nnodes=1:4 train.py", {}, "unset"),
        ("torchrun --nnodes 1 --nnode=16 train.py", {}, "unset"),
        ("torchrun --nnodes", {}, "unset"),
        ("torchrun train.py", {"PET_NNODES": "2"}, "unset"),
        ("python3 train.py torchrun", {}, "unset"),
    ],
)
def test_only_a_torchrun_of_one_node_implies_all_ranks(tool, tmp_path, command, given, seen):
    for name in ("torchrun", "python3"):
        (tmp_path / name).write_text('#!/bin/sh\necho "${NCCL_ALLGATHERV_ENABLE-unset}"\n')
        (tmp_path / name).chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}", **given}
    assert tool("run", "--", *command.split(), env=env, cwd=tmp_path).stdout.strip() == seen
