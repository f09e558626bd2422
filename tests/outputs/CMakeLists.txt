add_executable(simulate-view-job simulate.cc)
target_link_libraries(simulate-view-job PRIVATE skew_sim)
skew_pytest(outputs tests/outputs)
skew_test(test-outputs SOURCES outputs_test.cc LIBRARIES skew_pipeline skew_outputs_html skew_outputs_nsight skew_outputs_perfetto skew_outputs_tables)
