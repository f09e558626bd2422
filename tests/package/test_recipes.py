"""The operators' recipes, on the rig. Each rank has private mounts, in place of a node's or a container's."""

import os
import re
import subprocess
import tempfile

import pytest
import yaml
from rig import Job

PLUGIN = "/opt/nccl-skew/lib/libnccl-profiler-skew.so"


@pytest.fixture(scope="module")
def recipes(checkout):
    return checkout / "packaging/recipes"


@pytest.fixture
def machine(sandbox, rig):
    """A root with the system's programs, the rig, an empty /etc and no /opt/nccl-skew."""
    words = [*sandbox, "--dev-bind", "/dev", "/dev", "--proc", "/proc", "--tmpfs", "/etc"]
    for folder in ("/usr", "/bin", "/lib", "/lib64", "/sys", rig.build / "rig", rig.nccl.parent):
        words += ["--ro-bind-try", str(folder), str(folder)]
    return [*words, "--bind", tempfile.gettempdir(), tempfile.gettempdir()]


@pytest.fixture
def installed(build):
    return ["--ro-bind", str(build / "lib/libnccl-profiler-skew.so"), PLUGIN]


def collectives(tool, folder):
    return tool.report(folder)["job"]["collectives"] if list(folder.glob("*.skew")) else 0


@pytest.mark.parametrize(
    ("job", "recorded"), [({}, 4), ({"NCCL_SKEW_ENABLE": "0"}, 0), ({"NCCL_PROFILER_PLUGIN": "none"}, 0)]
)
def test_nccl_conf_records_every_job_that_does_not_opt_out(
    rig, tool, recipes, machine, installed, tmp_path, job, recorded
):
    # The plugin's own settings count there too.
    conf = tmp_path / "nccl.conf"
    conf.write_text((recipes / "nccl.conf").read_text() + f"NCCL_SKEW_DIR={tmp_path}/site\nNCCL_SKEW_ENABLE=1\n")
    rig.run(Job(steps=2, env=job, launcher=[*machine, *installed, "--ro-bind", str(conf), "/etc/nccl.conf"]), tmp_path)
    assert collectives(tool, tmp_path / "site") == recorded


@pytest.fixture
def hook(recipes, tmp_path):
    """Runs the hook as enroot does. Gives the container's variables and the lines added to its fstab."""

    def run(job=None, image="", conf=None):
        files = {name: tmp_path / name for name in ("ENROOT_ENVIRON", "ENROOT_MOUNTS")}
        files["ENROOT_ENVIRON"].write_text(image)
        files["ENROOT_MOUNTS"].write_text("")
        if conf is not None:
            (tmp_path / "etc").mkdir()
            (tmp_path / "etc/nccl.conf").write_text(conf)
        env = {"PATH": os.environ["PATH"], "ENROOT_ROOTFS": tmp_path, **files, **(job or {})}
        subprocess.run([recipes / "enroot-hook.sh"], env=env, check=True)
        variables, mounts = (file.read_text().splitlines() for file in files.values())
        return dict(line.split("=", 1) for line in variables), mounts

    return run


def test_the_enroot_hook_mounts_the_plugin_and_turns_it_on(hook, rig, tool, machine, installed, tmp_path):
    variables, (mount,) = hook()
    assert variables == {"NCCL_PROFILER_PLUGIN": PLUGIN}
    assert mount.startswith("/opt/nccl-skew /opt/nccl-skew none x-create=dir,bind,ro")
    rig.run(Job(steps=2, env=variables, launcher=[*machine, *installed]), tmp_path)
    assert collectives(tool, tmp_path / "nccl-skew-traces") == 4


def test_the_enroot_hook_leaves_a_job_that_opts_out_untouched(hook):
    assert hook(job={"NCCL_SKEW_ENABLE": "0"}) == ({}, [])
    assert hook(image="NCCL_SKEW_ENABLE=1\nNCCL_SKEW_ENABLE=0\n") == ({"NCCL_SKEW_ENABLE": "0"}, [])


def test_the_enroot_hook_keeps_a_jobs_own_choices(hook):
    assert hook(job={"NCCL_PROFILER_PLUGIN": "inspector"})[0] == {}
    assert hook(conf="NCCL_PROFILER_PLUGIN=inspector\n")[0] == {}


@pytest.mark.parametrize(("annotation", "recorded"), [("1", 4), ("0", 0)])
def test_the_init_container_hands_over_the_plugin(
    rig, tool, recipes, machine, installed, tmp_path, annotation, recorded
):
    pod = yaml.safe_load((recipes / "kubernetes.yaml").read_text())["spec"]["template"]
    annotations = pod["metadata"]["annotations"] | {"nccl-skew/enable": annotation, "nccl-skew/traffic-class": "104"}
    fields = {
        **{f"metadata.annotations['{name}']": value for name, value in annotations.items()},
        "metadata.labels['batch.kubernetes.io/job-name']": "train",
        "spec.nodeName": "gpu7",
    }
    for volume in pod["spec"]["volumes"]:
        (tmp_path / volume["name"]).mkdir()

    def mounts(container):
        for mount in container["volumeMounts"]:
            yield from [
                "--ro-bind" if mount.get("readOnly") else "--bind",
                str(tmp_path / mount["name"]),
                mount["mountPath"],
            ]

    (init,), (main,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    assert re.search(r"^COPY \. /opt/nccl-skew$", (recipes / "Containerfile").read_text(), re.MULTILINE)
    subprocess.run([*machine, *installed, *mounts(init), *init["command"]], check=True)
    env = {
        each["name"]: each.get("value") or fields[each["valueFrom"]["fieldRef"]["fieldPath"]] for each in main["env"]
    }
    rig.run(Job(steps=2, ranks_per_host=2, env=env, launcher=[*machine, *mounts(main)]), tmp_path)
    assert collectives(tool, tmp_path / "traces") == recorded
    if recorded:
        report = tool.report(tmp_path / "traces")
        assert (report["job"]["id"], {rank["host"] for rank in report["ranks"]}) == ("train", {"gpu7"})
