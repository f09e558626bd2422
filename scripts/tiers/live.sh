# the net wrapper's and the collector's benchmarks, and live findings against the clock; needs an idle machine
build release
NCCL_SKEW_TEST_TIMED=1 run_pytest -s tests/rig/test_streaming.py -k within
build/release/bin/bench-net
build/release/bin/bench-live-findings
build/release/bin/bench-collector
