add_executable(bench-now main.cc)
target_link_libraries(bench-now PRIVATE skew_internals skew_timesync_host skew_sim)
