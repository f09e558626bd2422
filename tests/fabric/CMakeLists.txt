skew_test(test-fabric THREADED SOURCES rebinder_test.cc samples_test.cc stream_test.cc
  ${PROJECT_SOURCE_DIR}/plugin/net/sockets/interfaces.cc ${PROJECT_SOURCE_DIR}/plugin/net/sockets/stream.cc
  LIBRARIES skew_internals skew_collect_live skew_sources_telemetry skew_recording)

skew_pytest(telemetry tests/fabric/test_telemetry.py)
if(NOT NCCL_SKEW_SANITIZE)
  skew_pytest(fabric tests/fabric/test_fabric.py RUN_SERIAL TRUE)
endif()
