skew_test(test-gpu SOURCES timer_test.cc LIBRARIES skew_cuda)
