"""What the net plugin offers, seen as NCCL's loader sees it, and the variables that lead to it."""

import json
import subprocess
import sys

import pytest

# Loads the wrapper and a site's plugin, initialises one version, and describes both.
PROBE = """
import ctypes, json, sys
ours, site = (ctypes.CDLL(path) for path in sys.argv[1:3])
dlsym = ctypes.CDLL(None).dlsym
dlsym.restype, dlsym.argtypes = ctypes.c_void_p, [ctypes.c_void_p, ctypes.c_char_p]
version, families = int(sys.argv[3]), sys.argv[4:]
table, own = (dlsym(library._handle, b"ncclNetPlugin_v%d" % version) for library in (ours, site))
symbols = [f"nccl{family}Plugin_v{v}" for family in families for v in range(1, 17)]
addresses = {name: [dlsym(library._handle, name.encode()) for library in (ours, site)] for name in symbols}
entries = lambda at: list((ctypes.c_void_p * (20 if version == 10 else 22)).from_address(at))
result = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(entries(table)[1])(ctypes.byref(ctypes.c_void_p()))
print(json.dumps({"addresses": addresses, "result": result, "name": ctypes.string_at(entries(table)[0]).decode(),
                  "entries": entries(table), "own": own and entries(own)}))
"""


@pytest.fixture
def probe(build):
    if not (build / "sites").exists():
        pytest.skip("a sanitized plugin cannot be loaded into Python")

    def run(wrapped, site, version, *families, **env):
        libraries = [build / "lib/libnccl-net-skew.so", build / f"sites/libnccl-net-{site}.so"]
        env |= {"NCCL_SKEW_NET": wrapped, "LD_LIBRARY_PATH": str(build / "sites")}
        words = [sys.executable, "-c", PROBE, *libraries, str(version), *families]
        done = subprocess.run(words, env=env, capture_output=True, text=True, check=True)
        return json.loads(done.stdout) | {"log": done.stderr}

    return run


@pytest.mark.parametrize("site, version, name", [("full", v, "Full") for v in (10, 11, 12)] + [("old", 10, "Old")])
def test_it_offers_exactly_the_sites_interfaces(probe, site, version, name):
    seen = probe(site, site, version, "Net", "CollNet", "Gin", "Rma", "Tuner")
    offered = {symbol: addresses for symbol, addresses in seen["addresses"].items() if any(addresses)}
    assert len(offered) == (8 if site == "full" else 1)
    for symbol, (ours, own) in offered.items():
        assert ours and own
        assert (ours != own) == (symbol in ("ncclNetPlugin_v10", "ncclNetPlugin_v11", "ncclNetPlugin_v12")), symbol
    assert (seen["result"], seen["name"]) == (0, name)
    assert [bool(entry) for entry in seen["entries"]] == [bool(entry) for entry in seen["own"]]


def test_of_a_list_it_takes_the_first_that_initialises(probe):
    seen = probe("absent,broken,full,old", "full", 11)
    assert (seen["result"], seen["name"], seen["log"]) == (0, "Full", "")
    assert probe("full,old", "old", 10, NCCL_NET="old")["name"] == "Old"


@pytest.mark.parametrize("fallback, families", [("old", []), ("full", ["CollNet"])])
def test_a_fallback_that_it_cannot_stand_in_for_is_left_to_nccl_loudly(probe, fallback, families):
    seen = probe(f"broken,{fallback}", fallback, 11, *families)
    assert seen["result"] != 0
    assert f"WITHOUT it; set NCCL_NET_PLUGIN=skew,{fallback}" in seen["log"]


@pytest.mark.parametrize(
    "before, after",
    [
        ({}, "skew "),
        ({"NCCL_NET_PLUGIN": "ofi"}, "skew ofi"),
        ({"NCCL_NET_PLUGIN": "a,/b c/$x.so"}, "skew,/b c/$x.so a,/b c/$x.so"),
        ({"NCCL_NET_PLUGIN": "none"}, "skew none"),
        ({"NCCL_CONF_FILE": "nccl.conf"}, "skew site"),
    ],
)
def test_env_carries_the_sites_plugin_over(tool, tmp_path, before, after):
    (tmp_path / "nccl.conf").write_text("# NCCL_NET_PLUGIN=no\nNCCL_NET_PLUGIN=site\n")
    script = 'eval "$("$0" env --net)"; eval "$("$0" env --net)"; echo "$NCCL_NET_PLUGIN $NCCL_SKEW_NET"'
    assert subprocess.check_output(["/bin/sh", "-c", script, tool.path], env=before, cwd=tmp_path, text=True) == (
        after + "\n"
    )
    assert "NET" not in tool("env", env=before).stdout


def test_env_names_the_collector(tool):
    assert "export NCCL_SKEW_COLLECTOR='head:7420'" in tool("env", "--collector", "head:7420").stdout
    assert "HOST:PORT" in tool("env", "--collector", "head", status=2).stderr
