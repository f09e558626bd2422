# the plugin's tests alone, under AddressSanitizer with UBSan and under ThreadSanitizer
build release skew_analysis
build plugin-tsan test-plugin
run_ctest_threaded plugin-tsan
build plugin-asan test-plugin
run_ctest plugin-asan
