add_executable(bench-stability main.cc)
target_link_libraries(bench-stability PRIVATE skew_timekeeping)
