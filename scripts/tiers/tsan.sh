# the tests of threaded code, under ThreadSanitizer
build tsan threaded-tests
run_ctest_threaded tsan
