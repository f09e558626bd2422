"""What the tarball and the wheel of either architecture hold and need."""

import re
import subprocess
import zipfile

import pytest

PLUGINS = ["lib/libnccl-profiler-skew.so", "lib/libnccl-net-skew.so"]
BINARIES = ["bin/nccl-skew", *PLUGINS]
FATBIN = (0xBA55ED50).to_bytes(4, "little")


def read_elf(option, path):
    return subprocess.check_output(["readelf", "--wide", option, path], text=True)


@pytest.mark.parametrize("name", BINARIES)
def test_it_needs_only_glibc_2_28_and_names_no_folder(unpacked, arch, name):
    assert {"x86_64": "X86-64", "aarch64": "AArch64"}[arch] in read_elf("--file-header", unpacked / name)
    dynamic = read_elf("--dynamic", unpacked / name)
    needed = set(re.findall(r"NEEDED.*\[(ld-linux|.*?(?=\.so))", dynamic))
    allowed = {"libc", "libdl", "libpthread", "ld-linux"} | (set() if name in PLUGINS else {"libm", "librt"})
    assert {"libc"} <= needed <= allowed
    assert not re.search("RPATH|RUNPATH", dynamic)
    versions = re.findall(r"Name: (\S+)  Flags", read_elf("--version-info", unpacked / name))
    assert max(tuple(map(int, version.removeprefix("GLIBC_").split("."))) for version in versions) <= (2, 28)


@pytest.mark.parametrize("name", BINARIES)
def test_it_exports_nothing_of_the_libraries_inside(unpacked, name):
    exported = re.findall(r"DEFAULT +\d+ (\S+)$", read_elf("--dyn-syms", unpacked / name), re.MULTILINE)
    exported = [symbol for symbol in exported if "@GLIBC" not in symbol and not symbol.startswith(".")]
    assert bool(exported) == (name in PLUGINS)
    assert all(symbol.startswith("nccl") for symbol in exported)


@pytest.mark.parametrize("name", BINARIES)
def test_it_carries_the_probes_kernel(unpacked, name):
    assert FATBIN in (unpacked / name).read_bytes()


def test_the_wheel_has_the_tarballs_binaries_and_licences(unpacked, wheel, checkout):
    licences = unpacked / "share/nccl-skew/licenses"
    expected = {"scripts/nccl-skew": unpacked / "bin/nccl-skew"}
    expected |= {"data/" + name.replace("lib/", "libexec/nccl-skew/"): unpacked / name for name in PLUGINS}
    expected |= {f"licenses/{path.relative_to(licences)}": path for path in licences.rglob("*") if path.is_file()}
    expected |= {
        f"data/include/nccl_skew/{name}": unpacked / "include/nccl_skew" / name for name in ("marks.h", "now.h")
    }
    expected |= {path.name: path for path in (checkout / "python/nccl_skew").glob("*.*")}
    with zipfile.ZipFile(wheel) as archive:
        held = {name.split("/", 1)[1]: archive.read(name) for name in archive.namelist() if not name.endswith("/")}
    assert held.keys() - expected.keys() == {"METADATA", "RECORD", "WHEEL"}
    assert [name for name, path in expected.items() if held[name] != path.read_bytes()] == []


def test_every_library_inside_has_its_licence(unpacked, checkout):
    rows = (checkout / "packaging/sources.txt").read_text().splitlines()
    # SQLite is in the public domain, and GoogleTest is not shipped.
    names = {row.split()[0] for row in rows if not row.startswith("#")} - {"sqlite", "googletest"}
    licences = unpacked / "share/nccl-skew/licenses"
    assert {path.parent.name for path in licences.glob("*/*") if path.stat().st_size > 500} == names
    assert all(name in (licences / "THIRD-PARTY.md").read_text().lower() for name in names - {"zstd"})
