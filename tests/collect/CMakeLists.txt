skew_test(test-collect THREADED SOURCES backlog_test.cc finding_log_test.cc health_test.cc monitor_test.cc regroup_test.cc sharing_test.cc
  store_test.cc streaming_test.cc LIBRARIES skew_pipeline skew_collect skew_recording skew_sim skew_asio)

add_executable(send-traces send_traces.cc)
target_link_libraries(send-traces PRIVATE skew_recording)

# Stand-ins for sites' net plugins. Like the rig, they go into processes that have no sanitizer.
if(NOT NCCL_SKEW_SANITIZE)
  foreach(kind full old broken)
    add_library(nccl-net-${kind} MODULE site_plugin.cc)
    target_compile_definitions(nccl-net-${kind} PRIVATE SITE_${kind})
    set_target_properties(nccl-net-${kind} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sites)
  endforeach()
endif()

skew_pytest(collect tests/collect)
