skew_test(test-timekeeping SOURCES stability_test.cc LIBRARIES skew_timekeeping skew_sim)
skew_pytest(timekeeping tests/timekeeping)
