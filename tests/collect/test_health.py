"""`nccl-skew health`, and the programs that take its answers."""

import json
import subprocess

import pytest
from collector import Collector


@pytest.mark.parametrize("source", ["traces", "collector"])
def test_it_answers_in_every_format(tool, traces, send, tmp_path, source):
    with Collector(tool, tmp_path) as collector:
        send(collector.address)
        collector.says("ended")
        words = [traces] if source == "traces" else ["--collector", collector.address]

        def health(form):
            return tool("health", *words, "--clock", "50us", "--hosts", "node[0-4]", "--format", form).stdout

        answer = json.loads(health("json"))
        assert (answer["healthy"], answer["unknown"]) == (["node0", "node3"], ["node4"])
        assert answer["excluded"] == ["node1", "node2"]
        assert answer["hosts"][2]["clock"]["offset_ns"]["estimate"] == pytest.approx(80e6, rel=0.01)
        assert answer["links"] and all(link["score"] > 50 for link in answer["links"])
        assert health("slurm") == "node[1-2]\n"
        labels = health("kubernetes").splitlines()
        assert labels[2] == (
            "kubectl label node node2 --overwrite "
            "nccl-skew/health=excluded nccl-skew/clock=outside nccl-skew/jitter=within"
        )
        assert "health=unknown" in labels[4]
        assert "2 healthy, 1 unknown, 0 outside, 2 excluded" in health("text")


def test_slurm_expands_the_list(tool, traces, unpacked, tmp_path):
    slurm = unpacked("slurm")
    (libraries,) = slurm.glob("usr/lib/*/slurm-wlm")
    (tmp_path / "slurm.conf").write_text(f"ClusterName=test\nSlurmctldHost=localhost\nPluginDir={libraries}\n")
    env = {"SLURM_CONF": str(tmp_path / "slurm.conf"), "LD_LIBRARY_PATH": str(libraries)}

    def expand(hosts):
        return subprocess.check_output([slurm / "usr/bin/scontrol", "show", "hostnames", hosts], env=env, text=True)

    assert expand(tool("health", traces, "--format", "slurm").stdout.strip()).split() == ["node1", "node2"]

    # The text groups hosts by their reason in the same notation, so it shows harder names.
    hard = "a,g-[8-11,007,098-101],r[1-2]n[09-10],x0"
    text = tool("health", traces, "--hosts", f"{hard},node0", "--all").stdout
    listed = text.split(": no job")[0].rsplit("\n- ", 1)[1]
    assert len(listed) < 60 and sorted(expand(listed).split()) == sorted(expand(hard).split())


def test_mistakes_are_named(tool, traces):
    assert "either traces or --collector" in tool("health", status=2).stderr
    assert "--clock" in tool("health", traces, "--clock", "fast", status=2).stderr
    for bad in ("node[", "$(x)", "a,-x"):
        assert bad in tool("health", traces, "--hosts", bad, status=2).stderr


def test_hosts_that_match_nothing_are_no_clean_answer(tool, traces):
    done = tool("health", traces, "--hosts", "gpu[01-04]", "--format", "slurm", status=1)
    assert (done.stdout, "node[0-3]" in done.stderr) == ("", True)
    assert tool("health", traces, "--hosts", "NODE1,node2.example", "--format", "slurm").stdout == "NODE1,node2\n"
