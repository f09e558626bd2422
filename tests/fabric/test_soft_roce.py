"""Real NCCL on its own RDMA transport, over soft-RoCE in a QEMU guest. `scripts/test qemu` runs it."""

import base64
import io
import re
import shlex
import shutil
import struct
import tarfile
from dataclasses import dataclass
from pathlib import Path

import pytest
from fabric import TRAFFIC_CLASS
from guest import Guest, libraries_of
from plant import variables
from rig import Job, Rig, Run
from tool import Tool, findings

MODULES = ["e1000", "crc32_generic", "udp_tunnel", "ip6_udp_tunnel", "ib_core", "ib_uverbs", "rdma_rxe"]
VERBS = Path("/usr/lib/x86_64-linux-gnu")
ROCE_PORT = 4791
MS = 1_000_000


@dataclass
class Packet:
    device: str  # that it goes to
    queue_pair: int
    traffic_class: int


def roce_packets(capture):
    at = 24
    while at < len(capture):
        (length,) = struct.unpack_from("<I", capture, at + 8)
        frame = capture[at + 16 : at + 16 + length]
        at += 16 + length
        if frame[12:14] == b"\x08\x00" and frame[23] == 17 and int.from_bytes(frame[36:38], "big") == ROCE_PORT:
            yield Packet(f"rxe{frame[33] - 1}", int.from_bytes(frame[47:50], "big"), frame[15] & 0xFC)


@pytest.fixture(scope="module")
def job(build, request, tmp_path_factory):
    """Its folder, with the traces and what crossed the cable."""
    folder = tmp_path_factory.mktemp("roce")
    guest = Guest(folder, Path(__file__).with_name("roce_init"), MODULES)
    rig = Rig(build, request.config.getoption("--nccl"))
    for program in ("ip", "rdma"):
        guest.add_program(shutil.which(program))
    guest.add_program(build / "bin/nccl-skew")
    program = rig.build / "rig/rig-job"
    loaded = [program, rig.nccl, rig.build / "lib/libnccl-profiler-skew.so", *rig.build.glob("rig/lib*.so*")]
    loaded += [VERBS / "libibverbs.so.1", *VERBS.glob("libibverbs/librxe-*.so")]
    guest.add_files(
        rig.layout, "/etc/libibverbs.d/rxe.driver", *{*loaded, *(n for f in loaded for n in libraries_of(f))}
    )
    env = variables(Tool(build / "bin/nccl-skew"), "--traffic-class", TRAFFIC_CLASS) | {
        "LD_LIBRARY_PATH": str(rig.build / "lib"),
        "NCCL_SKEW_DIR": "/traces",
        "NCCL_IB_DISABLE": "0",
        "NCCL_GIN_TYPE": "2",  # else NCCL 2.28.9 crashes on a device that is not Mellanox's
        "NCCL_IB_QPS_PER_CONNECTION": "2",
        "NCCL_MAX_NCHANNELS": "1",
        "NCCL_DEBUG": "INFO",
        "RIG_RENDEZVOUS": "/tmp/id",
        "RIG_STOP_FILE": "/tmp/stop",
    }
    own = {rank: {"NCCL_IB_HCA": f"rxe{rank}"} for rank in range(2)}
    run = Run(
        Job(env=env, rank_env=own, late_host_us={1: 300_000}, clock_offset_ns={1: 80 * MS}), epoch_s=1_800_000_000
    )
    for rank in range(2):
        settings = [f"{name}={value}" for name, value in rig.environment(run, rank).items()]
        (guest.files / f"rank{rank}").write_text(shlex.join(["env", *settings, str(program), "train", "100000"]))
    cable = []
    for nic in ("a", "b"):
        cable += ["-netdev", f"hubport,id={nic},hubid=0", "-device", f"e1000,netdev={nic},romfile="]
    cable += ["-object", f"filter-dump,id=tap,netdev=a,file={folder / 'cable.pcap'},maxlen=64"]
    output = guest.boot("-smp", 2, *cable, megabytes=2048)
    (folder / "log").write_text(output)
    assert re.findall(r"== exit (\d+)", output) == ["0", "0"], output
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(output.split("== traces ")[1].split()[0]))) as archive:
        archive.extractall(folder / "traces", filter="data")
    return folder


@pytest.fixture(scope="module")
def packets(job):
    return list(roce_packets((job / "cable.pcap").read_bytes()))


def test_the_recorded_queue_pairs_are_those_on_the_cable(job, packets, tool):
    ends = [tool.dump(trace, "queue_pair") for trace in sorted((job / "traces").glob("*.skew"))]
    assert [{end["device"] for end in own} for own in ends] == [{"rxe0"}, {"rxe1"}]
    assert {(e["device"], e["number"]) for own in ends for e in own} == {(p.device, p.queue_pair) for p in packets}
    assert {(e["number"], e["peer_number"]) for e in ends[0]} == {(e["peer_number"], e["number"]) for e in ends[1]}


def test_every_packet_has_the_traffic_class(packets):
    assert {packet.traffic_class for packet in packets} == {TRAFFIC_CLASS}


def test_the_late_host_is_told_from_its_wrong_clock_and_the_links_are_seen(job, tool):
    report = tool.report(job / "traces")
    late, (clock,) = findings(report, "arrival_jitter")[0], findings(report, "clock_error")
    assert (late["ranks"], late["size_ns"]) == ([1], pytest.approx(300 * MS, rel=0.1))
    assert abs(clock["size_ns"]) == pytest.approx(80 * MS, rel=0.02)
    assert {(link["from"], link["to"]) for link in report["links"]} == {(0, 1), (1, 0)}
    assert not any("RDMA" in warning for warning in report["warnings"])
