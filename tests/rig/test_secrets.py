"""Users mail traces and reports, so nothing but known settings may come from the environment."""

from rig import Job

SECRET = "hunter2-planted"
NAMES = ["NCCL_SITE_LICENCE", "NCCL_IB_HCA_PASSPHRASE", "NCCL_SKEW_KEY", "NCCL_SKEW_WEBHOOK", "HF_TOKEN", "SLURM_JWT"]


def test_no_output_holds_a_planted_secret(record, tool, tmp_path):
    planted = {name: f"{SECRET} for {name}" for name in NAMES}
    record(Job(steps=3, env=planted | {"NCCL_IB_TC": "106"}))
    commands = [["dump"], ["health"], ["health", "--format", "json"]]
    commands += [[name, "--format", form] for name in ("report", "clock") for form in ("text", "json", "html")]
    commands += [["export", "--format", form] for form in ("csv", "nvtxt")]
    for words in commands:
        done = tool(*words, tmp_path, env=planted)
        assert done.stdout and SECRET not in done.stdout + done.stderr, words
    tool("export", tmp_path, "--format", "perfetto", "-o", tmp_path / "timeline", env=planted)
    assert SECRET.encode() not in (tmp_path / "timeline").read_bytes()
    assert SECRET not in tool("doctor", env=planted).stdout
    assert tool.report(tmp_path)["job"]["settings"]["NCCL_IB_TC"] == "106"
