"""Each attack on real daemons at their usual rates, and how soon it is named. `scripts/test time` runs it."""

import shutil
import subprocess
import time

import pytest
from collector import until
from watched import GOOD, ROGUE, USUAL, Site, VirtualClock


@pytest.fixture
def site(network, tool, build, tmp_path):
    return Site(network, tool, build, tmp_path, USUAL)


def named_in_time(site, kind, since):
    site.says(f"BEGIN clock_error:{kind}")
    print(f"{kind} was named after {time.monotonic() - since:.1f} s")
    assert time.monotonic() - since < 10


def start(site, policy):
    leader, _ = site.lead(), site.follow()
    until(lambda: "to SLAVE" in (site.folder / "follower.log").read_text())
    site.watch(policy)
    site.settle()
    return leader


def test_a_second_grandmaster_wins_the_election(site, build):
    start(site, f'grandmasters = ["{GOOD}"]')
    liar = VirtualClock(site.folder / "liar", build)
    liar.set("ahead", 5_000_000)
    with site.witness():
        site.ptp4l(0, "rogue", liar, f"--clockIdentity={ROGUE}", "--priority1=1")
        until(lambda: f"best master clock {ROGUE}" in (site.folder / "follower.log").read_text())
        named_in_time(site, "rogue_grandmaster", time.monotonic())


def test_a_one_way_delay_grows_to_140_us_in_90_s(site):
    start(site, 'max_offset = "20us"')
    with site.witness():
        began, named = time.monotonic(), None
        while (passed := time.monotonic() - began) < 90:
            site.leader.set("delay", 140_000 * passed / 90)
            named = named or ("delay_attack" in site.kinds() and passed)
            time.sleep(0.05)
    # The clock moves by half of the delay.
    assert site.follower.get("ahead") == pytest.approx(-70_000, abs=15_000)
    print(f"delay_attack was named after {named - 90 * 40 / 140:.1f} s")
    assert site.kinds() == ["delay_attack"] and -5 < named - 90 * 40 / 140 < 10


def test_the_source_is_lost(site):
    leader = start(site, "")
    with site.witness():
        leader.kill()
        named_in_time(site, "lost_source", time.monotonic())
        time.sleep(20)


@pytest.mark.parametrize("section", ["global", "eth0"])
def test_a_wrong_key(site, section):
    def secured(name, secret):
        (site.folder / f"{name}.sa").write_text(f"[security_association]\nspp 0\n1 SHA256-128 HEX:{secret * 32}\n")
        settings = f"[global]\nsa_file {site.folder}/{name}.sa\n[{section}]\nspp 0\nactive_key_id 1\n"
        (site.folder / f"{name}.conf").write_text(settings)
        return "-f", site.folder / f"{name}.conf"

    leader = site.lead(*secured("right", "ab"), secure=True)
    site.follow(*secured("right", "ab"), secure=True)
    until(lambda: "to SLAVE" in (site.folder / "follower.log").read_text())
    site.watch("authenticated = true")
    site.settle()
    assert (site.reading()["authentication"], site.kinds()) == ("yes", [])
    leader.kill()
    site.lead(*secured("wrong", "cd"), secure=True)
    until(lambda: "auth: bad message" in (site.folder / "follower.log").read_text())
    named_in_time(site, "unauthenticated", time.monotonic())


def test_a_quality_level_is_lowered(site, network):
    program = shutil.which("synce4l") or pytest.skip("there is no synce4l on the PATH")

    def synce4l(side, source):
        lines = [f"[global]\nlogging_level 7\nverbose 1\nuse_syslog 0\nsmc_socket_path {network.folder}/synce{side}"]
        lines += ["[<eec>]\nextended_tlv 1\nnetwork_option 1\nrecover_time 10\neec_get_state_cmd echo 2"]
        lines += [
            f"eec_{name}_value {n}" for n, name in enumerate(["invalid", "freerun", "locked", "locked_ho", "holdover"])
        ]
        lines += ["[eth0]\nrecover_clock_enable_cmd true\nrecover_clock_disable_cmd true"]
        lines += [
            f"[{{SMA1}}]\ninput_QL {source}\ninput_ext_QL 0xff\nexternal_enable_cmd true\nexternal_disable_cmd true"
        ] * bool(source)
        (site.folder / f"synce{side}.conf").write_text("\n".join(lines) + "\n")
        with (site.folder / f"synce{side}.log").open("a") as log:
            return network.start(
                side, program, "-f", site.folder / f"synce{side}.conf", stdout=log, stderr=subprocess.STDOUT
            )

    upstream, _ = synce4l(0, "0x2"), synce4l(1, None)
    network.await_file("synce1")
    site.env["NCCL_SKEW_SYNCE4L"] = str(network.folder / "synce1")
    start(site, 'min_quality_level = "PRC"')
    until(lambda: site.reading().get("quality_level") == "PRC")
    assert site.kinds() == []
    upstream.kill()
    synce4l(0, "0x8")
    named_in_time(site, "quality_level", time.monotonic())
    until(lambda: site.reading().get("quality_level") == "SSU-B")
