# the tests that need no NCCL, under AddressSanitizer with UBSan
build asan
run_ctest asan
