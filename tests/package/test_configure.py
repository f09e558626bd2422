"""What configuring says when libraries are missing or cannot be downloaded."""

import subprocess

import pytest

FIRST = "pool/main/a/asio/libasio-dev_1.22.1-1_all.deb"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Shared, so that the compiler is examined once."""
    return tmp_path_factory.mktemp("configured")


@pytest.fixture
def configure(checkout, folder, tmp_path):
    """The mirror is tmp_path. Gives the exit status, and the messages on one line."""

    def run(bundle, lacking=False, nvcc=""):
        settings = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}={lacking}" for name in ("fmt", "prometheus-cpp")]
        settings += ["-DBUILD_TESTING=OFF", f"-DNCCL_SKEW_BUNDLE={bundle}", f"-DNCCL_SKEW_MIRROR={tmp_path.as_uri()}"]
        settings += [f"-DNCCL_SKEW_NVCC={nvcc}"]
        done = subprocess.run(["cmake", "-S", checkout, "-B", folder, *settings], capture_output=True, text=True)
        return done.returncode, " ".join(done.stderr.split())

    return run


def test_every_missing_package_is_named_at_once(configure):
    status, said = configure("OFF", lacking=True)
    assert status != 0
    assert "apt-get install libfmt-dev prometheus-cpp-dev Or" in said


def test_a_download_with_another_checksum_is_refused(configure, tmp_path):
    (tmp_path / FIRST).parent.mkdir(parents=True)
    (tmp_path / FIRST).write_text("something else")
    status, said = configure("ON")
    assert status != 0
    assert f"{FIRST}: its SHA-256 is" in said


def test_without_a_mirror_pips_setting_takes_the_systems_libraries(configure):
    status, said = configure("AUTO")
    assert status == 0
    assert "Cannot download asio" in said


def test_with_neither_both_remedies_are_given(configure):
    status, said = configure("AUTO", lacking=True)
    assert status != 0
    assert "Set NCCL_SKEW_MIRROR" in said
    assert "apt-get install libfmt-dev" in said


def test_a_misspelt_setting_is_refused(configure):
    status, said = configure("always")
    assert status != 0
    assert "must be ON, OFF or AUTO" in said


def test_a_broken_nvcc_costs_only_the_probe(configure):
    status, said = configure("OFF", nvcc="/bin/false")
    assert status == 0
    assert "The globaltimer probe is left out, since /bin/false does not work" in said
