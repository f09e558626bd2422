# the unit, scenario and command-line tests, and real NCCL 2.28.9 on the rig
build release
run_ctest release
