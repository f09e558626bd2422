# the tests of threaded code, under ThreadSanitizer
build tsan threaded-tests
export TSAN_OPTIONS=atexit_sleep_ms=0
# ThreadSanitizer before LLVM 18 cannot cope with the address randomisation of newer kernels.
if setarch -R true 2> /dev/null; then run_ctest tsan setarch -R; else run_ctest tsan; fi
