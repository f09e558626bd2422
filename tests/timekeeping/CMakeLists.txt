skew_test(test-timekeeping SOURCES stability_test.cc LIBRARIES skew_timekeeping skew_sim)
skew_pytest(clock-logs tests/timekeeping/test_clock_logs.py)
# These preload libraries, which the sanitizers refuse.
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(clock-watching tests/timekeeping/test_clock_watching.py)
  skew_pytest(doctor tests/timekeeping/test_doctor.py)
endif()
