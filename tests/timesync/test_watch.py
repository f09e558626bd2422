"""`watch` beside real daemons. attacks.py has the slower cases, at the daemons' usual rates."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from collector import Collector, until
from tool import lacking
from watched import GOOD, ROGUE, Site, VirtualClock

ROOT = Path(__file__).parents[2]


@pytest.fixture
def site(network, tool, build, tmp_path):
    return Site(network, tool, build, tmp_path)


def test_a_rogue_grandmaster_and_a_lost_source_reach_every_command(site, tool, build, tmp_path):
    good, _ = site.lead(), site.follow()
    policy = f'grandmasters = ["{GOOD}"]\nmax_clock_class = 6\nmax_steps_removed = 1'
    site.policy.write_text(policy)
    with Collector(tool, tmp_path / "collected", "--policy", site.policy) as collector, site.witness():
        watcher = site.watch(policy, "--collector", collector.address)
        site.settle()
        here = ("clock", "--policy", site.policy, "--duration", "2s", "--no-gpus")
        tool(*here, env=os.environ | site.env)
        liar = VirtualClock(tmp_path / "liar", build)
        liar.set("ahead", 5_000_000)
        rogue = site.ptp4l(0, "rogue", liar, f"--clockIdentity={ROGUE}", "--priority1=1")
        collector.says(f"host node1: BEGIN clock_error:rogue_grandmaster .*{ROGUE}")
        assert tool("health", "--collector", collector.address, "--format", "slurm").stdout == "node1\n"
        assert collector.metric('host_status{host="node1",status="excluded"}') == 1
        assert ROGUE in tool(*here, env=os.environ | site.env, status=3).stderr
        assert tool("health", tmp_path, "--policy", site.policy, "--format", "slurm", status=3).stdout == "node1\n"
        rogue.kill()
        good.kill()
        collector.says("host node1: BEGIN clock_error:lost_source")
        watcher.terminate()
        assert watcher.wait() == 0
    assert ROGUE in tool("clock", tmp_path / "follower.log", "--policy", site.policy, status=3).stderr
    keys = ("--keys", tmp_path / "time-keys", "--limit", "1ms", "--policy", site.policy, "--format", "json")
    own, copy = (json.loads(tool("audit", folder, *keys).stdout) for folder in (tmp_path, tmp_path / "collected"))
    assert own == copy
    (host,) = own["hosts"]
    assert host["within_ns"] > 0 and "rogue_grandmaster" in [excursion["why"] for excursion in host["excursions"]]
    assert [host["paths"][0][key] for key in ("source", "clock_class", "steps_removed", "origin")] == [
        GOOD,
        6,
        1,
        "GNSS",
    ]


@pytest.mark.parametrize(("field", "kind"), [("delay", "delay_attack"), ("ahead", "spoofed_reference")])
def test_a_second_source_shows_what_the_daemon_cannot(site, network, field, kind):
    site.lead(), site.follow()
    network.chronyd("server", "cmdport 0", "local stratum 1", "allow 127.0.0.1", "port 11123")
    source = "server 127.0.0.1 port 11123 minpoll -3 maxpoll -3"
    network.chronyd("client", "cmdport 0", "port 0", "maxsamples 4", source, env=os.environ | site.follower.env)
    site.env["NCCL_SKEW_CHRONY"] = str(network.folder / "client")
    site.watch("")
    site.settle()
    until(lambda: site.reading().get("second_source") == "127.0.0.1")
    site.leader.set(field, 4_000_000)
    site.says(f"BEGIN clock_error:{kind}")


@pytest.mark.parametrize("nts", [True, False])
def test_ntp_counts_as_authenticated_only_with_nts(tool, network, tmp_path, nts):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    words = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=time", "-addext"]
    subprocess.run(
        [*words, "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    serving = (
        "local stratum 1",
        "allow 127.0.0.1",
        "port 11123",
        f"ntsserverkey {key}",
        f"ntsservercert {certificate}",
    )
    network.chronyd("server", "cmdport 0", "ntsprocesses 0", *serving)
    source = "server 127.0.0.1 port 11123 minpoll -2 maxpoll -2" + " nts" * nts
    network.chronyd("client", "cmdport 0", "port 0", f"ntstrustedcerts {certificate}", source)
    (tmp_path / "policy").write_text('authenticated = true\ngrandmasters = ["127.0.0.1"]')
    env = os.environ | {"NCCL_SKEW_PTP4L": "off", "NCCL_SKEW_CHRONY": str(network.folder / "client")}
    words = [tool.path, "clock", "--policy", tmp_path / "policy", "--duration", "0", "--no-gpus"]
    until(lambda: "lost_source" not in subprocess.run(words, env=env, capture_output=True, text=True).stderr)
    assert ("neither NTS" in tool(*words[1:], env=env, status=0 if nts else 3).stderr) != nts


def test_ranks_with_wrong_clocks_start_a_checkpoint_together(site, build, tmp_path):
    if not (build / "rig/rig-job").exists():
        lacking("the rig is not built")
    sys.path.append(str(ROOT / "tests/rig"))
    from rig import Job, Rig

    site.lead(), site.follow(), site.watch("")
    site.settle()
    env = {
        "NCCL_SKEW_TIME_FILE": site.env["NCCL_SKEW_TIME_FILE"],
        "PYTHONPATH": str(ROOT / "python"),
        "RIG_CULPRIT": "-1",
    }
    program = {"launcher": [sys.executable, "-B"], "program": ROOT / "tests/rig/checkpoint_job.py"}
    run = Rig(build).run(Job(ranks=3, clock_offset_ns={1: 700_000_000, 2: -400_000_000}, env=env, **program), tmp_path)
    starts = [json.loads(line) for line in run.log.splitlines() if line.startswith("{")]
    print("the starts were", max(s["true"] for s in starts) - min(s["true"] for s in starts), "ns apart")
    assert [start["boundary"] for start in starts] == [starts[0]["boundary"]] * 3
    assert all(start["earliest"] >= start["boundary"] > start["ready"] for start in starts)


def test_the_c_header_has_no_bound_without_a_watcher_and_holds_true_time_with_one(site, tmp_path):
    (tmp_path / "a.c").write_text("""
#include <nccl_skew/now.h>
int main(void) {
  struct nccl_skew_interval first, second;
  struct timespec truth;
  if (!nccl_skew_now(&first)) return nccl_skew_wait_until(1) || nccl_skew_next_boundary(5) ? 1 : 7;
  clock_gettime(CLOCK_REALTIME, &truth);
  if (!nccl_skew_wait_until(nccl_skew_next_boundary(50000000)) || !nccl_skew_now(&second)) return 2;
  if (nccl_skew_compare(first, second) != -1 || nccl_skew_compare(second, first) != 1) return 3;
  if (nccl_skew_compare(first, first) != 0) return 4;
  const int64_t then = truth.tv_sec * 1000000000L + truth.tv_nsec;
  return first.earliest > then || second.latest < then;
}""")
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-I", ROOT / "include", "a.c"], cwd=tmp_path, check=True)

    def status():
        return subprocess.run([tmp_path / "a.out"], env=site.env).returncode

    assert status() == 7
    site.lead(), site.follow()
    watcher = site.watch("")
    site.settle()
    assert status() == 0
    watcher.terminate()
    watcher.wait()
    assert status() == 7
