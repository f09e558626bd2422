skew_test(test-timesync SOURCES stability_test.cc LIBRARIES skew_internals skew_timesync_assess skew_timesync_gather skew_sim)
skew_pytest(clock-logs tests/timesync/test_clock_logs.py)
# These preload libraries, which the sanitizers refuse.
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(clock-watching tests/timesync/test_clock_watching.py)
  skew_pytest(doctor tests/timesync/test_doctor.py)
endif()
