skew_test(test-clock SOURCES bounds_test.cc messages_test.cc LIBRARIES skew_pipeline)
skew_test(test-probe THREADED SOURCES probe_test.cc LIBRARIES skew_lib)
target_include_directories(test-probe PRIVATE ${PROJECT_SOURCE_DIR})

# Prints what the clock library sees. The static one runs in a guest that has no libraries.
add_executable(clock-witness witness.cc)
target_link_libraries(clock-witness PRIVATE skew_lib)
if(NOT NCCL_SKEW_SANITIZE)
  add_executable(clock-witness-static EXCLUDE_FROM_ALL witness.cc)
  target_link_libraries(clock-witness-static PRIVATE skew_lib -static)
endif()

skew_pytest(time-daemons tests/clock/test_time_daemons.py)
if(NOT NCCL_SKEW_SANITIZE)
  add_library(fake-phc MODULE fake_host.cc)
  target_link_libraries(fake-phc PRIVATE ${CMAKE_DL_LIBS})
  skew_pytest(phc-choice tests/clock/test_phc_choice.py)
endif()
