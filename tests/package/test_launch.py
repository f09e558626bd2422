"""How `run` and `env` find the plugin, and that they set nothing on which ranks could disagree."""

import shutil

from tool import Tool


def test_the_command_finds_the_plugin_where_pip_puts_it(build, tmp_path):
    (tmp_path / "bin").mkdir()
    tool = Tool(shutil.copy(build / "bin/nccl-skew", tmp_path / "bin"))
    assert "reinstall nccl-skew" in tool("env", status=1).stderr
    (tmp_path / "libexec/nccl-skew").mkdir(parents=True)
    shutil.copy(build / "lib/libnccl-profiler-skew.so", tmp_path / "libexec/nccl-skew")
    assert f"export LD_LIBRARY_PATH={tmp_path}/libexec/nccl-skew" in tool("env").stdout


def test_only_all_ranks_sets_what_ranks_must_agree_on(tool, tmp_path):
    (tmp_path / "torchrun").write_text('#!/bin/sh\necho "${NCCL_ALLGATHERV_ENABLE-unset}"\n')
    (tmp_path / "torchrun").chmod(0o755)
    assert tool("run", "--", "./torchrun", "train.py", env={}, cwd=tmp_path).stdout == "unset\n"
    assert "ALLGATHERV" not in tool("env", env={}).stdout
    assert "export NCCL_ALLGATHERV_ENABLE=0" in tool("env", "--all-ranks", env={}).stdout
