skew_test(test-timesync SOURCES stability_test.cc LIBRARIES skew_internals skew_timesync_assess skew_timesync_gather skew_sim)
skew_pytest(clock-logs tests/timesync/test_clock_logs.py)
skew_pytest(clock-trust tests/timesync/test_clock_trust.py)
skew_pytest(clock-policy tests/timesync/test_policy.py)
# These preload libraries, which the sanitizers refuse.
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(clock-watching tests/timesync/test_clock_watching.py)
  skew_pytest(watch tests/timesync/test_watch.py)
  skew_pytest(doctor tests/timesync/test_doctor.py)
endif()

skew_test(test-attest SOURCES attest_test.cc record_test.cc LIBRARIES skew_internals skew_timesync_host skew_timesync_audit
  skew_timesync_uplink)
if(NOT NCCL_SKEW_SANITIZE)
  add_library(virtual-clock MODULE virtual_clock.cc)
  target_link_libraries(virtual-clock PRIVATE ${CMAKE_DL_LIBS})
endif()
