# exports, replays and merges in two real releases of Nsight Systems; it downloads them, and needs micromamba
source tests/nsight/fetch.sh
need_packages libssh-4
need_nsight_importer
need_nsight_current
build release nccl-skew nccl-profiler-skew rig-job rig-clock simulate-view-job
run_pytest tests/nsight -s
