add_executable(bench-collector collector.cc load.cc)
target_include_directories(bench-collector PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(bench-collector PRIVATE skew_wire skew_util)
add_dependencies(bench-collector nccl-skew)

add_executable(bench-live-findings findings.cc ../accuracy/draw.cc)
target_link_libraries(bench-live-findings PRIVATE skew_pipeline skew_collect skew_sim)

if(TARGET nccl-net-full)
  add_executable(bench-net net.cc)
  target_include_directories(bench-net PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/plugin)
  target_link_libraries(bench-net PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(bench-net PRIVATE
    WRAPPER="$<TARGET_FILE:nccl-net-skew>" SITE="$<TARGET_FILE:nccl-net-full>")
  add_dependencies(bench-net nccl-net-skew nccl-net-full)
endif()
