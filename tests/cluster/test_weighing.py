"""`health` over many jobs, from a fault to a host that is back in service."""

import re
import shlex
import sqlite3
import subprocess

import pytest
import yaml

HOSTILE = "$(touch hit)`id`'\";<img src=x>@all [a](http://x.example)\n# b\x1b[31m"


def test_a_fault_that_follows_a_gpu(cluster, tool):
    host = cluster.with_bad_gpu().host(1)
    assert [host[key] for key in ("status", "drain", "follows")] == ["excluded", True, "gpu"]
    assert [host[key] for key in ("jobs_seen", "jobs_at_fault", "gpu_uuid", "gpu_pci")] == [
        4,
        3,
        "GPU-3",
        "0000:01:00.0",
    ]
    assert cluster.ask("health")["excluded"] == ["node1"]
    assert "at fault in 3 of 4 jobs" in " ".join(tool("health", cluster.folder).stdout.split())
    assert cluster.ask("health", "--job", "sim1")["excluded"] == []
    assert cluster.ask("health", "--to", "2026-11-16 09:30")["excluded"] == []
    (finding,) = tool.report(cluster.folder)["findings"]
    assert (finding["hosts"], [(g["uuid"], g["pci"]) for g in finding["gpus"]]) == (
        ["node1"],
        [("GPU-3", "0000:01:00.0")],
    )


def test_a_fault_that_follows_a_host_from_gpu_to_gpu(cluster):
    cluster.run([0, 1, 2, 3], 2)
    cluster.run([4, 5, 1, 6], 5, "bo")
    assert [cluster.host(1)[key] for key in ("follows", "drain")] == ["host", True]


@pytest.mark.parametrize(("ranks", "follows"), [([3, 3, 3, 3], "rank"), ([2, 5, 7, 1], "user")])
def test_a_fault_that_follows_the_code_excludes_nobody(cluster, ranks, follows):
    for number, rank in enumerate(ranks):
        cluster.run(range(4 * number, 4 * number + 4), rank)
    health = cluster.ask("health")
    assert health["excluded"] == []
    assert [(fault["user"], fault["jobs_at_fault"]) for fault in health["code_faults"]] == [("ana", 4)]
    assert cluster.host(ranks[0] // 2)["follows"] == follows


def test_one_users_rank_that_never_moved_is_not_enough_to_drain(cluster):
    for _ in range(4):
        cluster.run([0, 1, 2, 3], 3)
    host = cluster.host(1)
    assert (host["status"], host["drain"]) == ("excluded", False)
    assert "run another job" in " ".join(host["reasons"])


def test_one_fault_among_clean_jobs_excludes_nobody(cluster):
    cluster.run([0, 1, 2, 3])
    cluster.run([0, 1, 2, 3], 3)
    assert cluster.host(1)["status"] == "outside"


def test_a_gpu_that_gets_worse_is_told(cluster, tool):
    for by in (0, 0.01, 0.02, 0.03, 0.04, 0.05):
        cluster.run([0, 1, 2, 3], 3, by=by)
    assert [
        (host["host"], "GPU-3" in host["worsening"]) for host in cluster.ask("health")["hosts"] if host["worsening"]
    ] == [("node1", True)]
    done = tool("health", cluster.folder, "--fail-on", "worsening", "--format", "prometheus", status=3)
    assert 'nccl_skew_host_worsening{host="node1"} 1' in done.stdout
    tool("health", cluster.folder, "--fail-on", "drain")


@pytest.mark.parametrize("relapse", [False, True])
def test_a_repaired_host_is_on_probation(cluster, tool, relapse):
    tool("health", cluster.with_bad_gpu().folder, "--fail-on", "drain", status=3)
    done = tool("repair", cluster.folder, "--hosts", "NODE1", "--at", "2026-11-16 12:30", "--note", "reseated")
    assert "State=RESUME" in done.stdout
    for _ in range(2):
        assert cluster.host(1)["status"] == "probation"
        cluster.run([0, 1, 2, 3])
    tool("health", cluster.folder, "--fail-on", "excluded")
    tool("health", cluster.folder, "--hosts", "node1", "--fail-on", "probation", status=3)
    cluster.run([0, 1, 2, 3], 3 if relapse else -1)
    host = cluster.host(1)
    assert (host["drain"], host["jobs_seen"]) == (relapse, 3)
    assert host["status"] in (["excluded"] if relapse else ["healthy", "unknown"])


def test_a_repair_of_a_mistyped_host_records_nothing(cluster, tool):
    assert (
        "no job was seen on node77"
        in tool("repair", cluster.with_bad_gpu().folder, "--hosts", "node[1,77]", status=1).stderr
    )
    assert cluster.host(1)["drain"]


def test_many_faults_have_one_cause(cluster, tool):
    for bad in range(3):
        for user, hosts in (("ana", [bad, 4, 5, 6]), ("bo", [7, bad, 8, 9]), ("cy", [4, 7, bad, 9])):
            turned = hosts[bad:] + hosts[:bad]
            cluster.run(turned, 2 * turned.index(bad), user)
    for user in ("ana", "bo", "cy") * 4:
        cluster.run([4, 5, 6, 7], user=user)
    done = tool("health", cluster.folder, "--format", "scontrol", "--fail-on", "drain")
    assert done.stdout == "" and "3 of the 9 hosts" in done.stderr
    assert tool("health", cluster.folder, "--format", "scontrol", "--most-drained", "50%").stdout.count("DRAIN") == 3


def test_commands_give_the_reason_and_names_stay_text(cluster, tool, tmp_path):
    cluster.with_bad_gpu().ask("jobs")
    with sqlite3.connect(cluster.history) as history:
        history.execute("UPDATE gpus SET uuid = ? WHERE uuid = 'GPU-3'", [HOSTILE])
        history.execute("UPDATE jobs SET id = ?1, user = user || ?1", [HOSTILE])
    for program in ("scontrol", "kubectl"):
        commands = tool("health", cluster.folder, "--format", program).stdout
        echo = f'{program}() {{ printf "%s\\n" "$@"; }}\n'
        words = subprocess.check_output(["sh", "-c", echo + commands], cwd=tmp_path, text=True).splitlines()
        assert words == [word for line in commands.splitlines() for word in shlex.split(line)[1:]]
        assert any("$(touch hit)" in word and "3 of 4 jobs" in word for word in words)
    assert not (tmp_path / "hit").exists()
    for command in ("health", "jobs"):
        assert "\x1b" not in tool(command, cluster.folder).stdout


def test_the_textfile_is_valid(cluster, tool, unpacked, tmp_path):
    tool("health", cluster.with_bad_gpu().folder, "--format", "prometheus", "-o", tmp_path / "a.prom")
    text = (tmp_path / "a.prom").read_text()
    assert re.findall(r'host_status{host="(\w+)",status="excluded"} 1', text) == ["node1"]
    subprocess.run([unpacked("prometheus") / "usr/bin/promtool", "check", "metrics"], input=text, text=True, check=True)


def test_the_best_hosts_are_picked(cluster, tool):
    cluster.run([0, 1, 2, 3])
    cluster.run([0, 1, 2, 3], 3)
    cluster.run([0, 1, 2, 3], 3, "bo")
    cluster.run([0, 4, 2, 3], 0, "cy")
    assert tool("health", cluster.folder, "--pick", "3", "--format", "slurm").stdout == "node[2-4]\n"
    pod = yaml.safe_load(tool("health", cluster.folder, "--pick", "4", "--format", "kubernetes").stdout)
    (term,) = pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
    assert term["matchExpressions"][0]["values"] == ["node0", "node2", "node3", "node4"]
    done = tool("health", cluster.folder, "--pick", "5", "--format", "slurm", status=1)
    assert done.stdout == "" and "only 4 hosts" in done.stderr
