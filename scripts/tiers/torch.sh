# marks, Flight Recorder dumps and the GPU tier's jobs, with real PyTorch on the CPU; needs micromamba
source scripts/package-common.sh
need_conda torch bin/torchrun pytorch-cpu
build release
NCCL_SKEW_TORCH_PYTHON=$deps/torch/bin/python run_pytest tests/python/test_torch_marks.py tests/gpu/test_train_on_cpu.py \
  tests/cli/test_flight_recorder.py tests/rig/test_host_causes.py::test_pytorchs_hooks_give_the_marks
