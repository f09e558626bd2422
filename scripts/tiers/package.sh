# the tarball, the wheel and a git URL: built, installed, and run under torchrun and on glibc 2.28; needs micromamba
source scripts/package-common.sh
need_packages git openmpi-bin
need_mirror
need_conda torch bin/torchrun pytorch-cpu
need_nccl 2.32.3
scripts/package x86_64
build_tests x86_64 rig-job rig-clock simulate-job send-traces
run_pytest --build build/package-x86_64 --nccl "$deps/nccl-2.32.3/nvidia/nccl/lib/libnccl.so.2" \
  tests/package/test_{contents,old_glibc,installs,recipes}.py
# The commands' own tests, since the libraries inside are not the system's.
run_pytest --build build/package-x86_64 tests/cli tests/collect/test_collect.py
