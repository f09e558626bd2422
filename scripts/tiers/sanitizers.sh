# the tests of the plugin and of the collector's store and sockets, under AddressSanitizer with UBSan and under ThreadSanitizer
build release nccl-skew
build plugin-tsan test-plugin test-streaming
run_ctest_threaded plugin-tsan
build plugin-asan test-plugin test-streaming
run_ctest plugin-asan
