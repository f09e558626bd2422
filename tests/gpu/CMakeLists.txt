skew_test(test-gpu SOURCES timer_test.cc LIBRARIES skew_cuda)
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(real-gpu-job tests/gpu RUN_SERIAL TRUE)
endif()
