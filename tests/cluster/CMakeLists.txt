skew_test(test-cluster SOURCES weigh_test.cc LIBRARIES skew_pipeline skew_history skew_sim)

add_executable(simulate-cluster-job simulate.cc)
target_link_libraries(simulate-cluster-job PRIVATE skew_sim)

skew_pytest(cluster tests/cluster)
