"""It takes ten seconds to notice, so `scripts/test views` runs this and the default tests do not."""

from rig import Job


def test_it_lets_go_when_another_tool_gets_the_records(record, tool, tmp_path):
    run = record(Job(steps=2400, env={"NCCL_SKEW_CUPTI": "1", "RIG_CUPTI_TAKEN": "1", "RIG_COMPUTE_US": "5000"}))
    assert [output.count("another tool has taken CUPTI over") for output in run.outputs] == [1, 1]
    assert tool.report(tmp_path)["job"]["collectives"] == 4800
